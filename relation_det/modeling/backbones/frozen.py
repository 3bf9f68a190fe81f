"""Frozen, pretrained models as a backbone, whose output can be computed once and kept."""

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone, build_resnet_backbone
from torch import Tensor, nn

from relation_det.config.checks import has_cascade
from relation_det.modeling.backbones import dino, self_similarity
from relation_det.modeling.layers.tokens import DetrOutput, FrozenOutput, InputProjection
from relation_det.modeling.layers.transformer import (
    Decoder,
    DecoderLayer,
    Encoder,
    TransformerConfig,
    mlp,
)

DETR_WIDTH, DETR_LAYERS, DETR_QUERIES, DETR_CLASSES = 256, 6, 100, 92
STRIDE = 20
FINE_CHANNELS = 64


class Detr(nn.Module):
    """DETR whole, with its weights named as `rename_detr` names them."""

    def __init__(self, resnet: Backbone) -> None:
        super().__init__()
        config = TransformerConfig()
        self.backbone = resnet
        self.input_projection = InputProjection(
            [resnet.output_shape()["res5"].channels], DETR_WIDTH
        )
        self.encoder = Encoder(config, DETR_LAYERS)
        self.decoder = Decoder([DecoderLayer(config) for _ in range(DETR_LAYERS)], DETR_WIDTH)
        self.queries = nn.Parameter(torch.zeros(DETR_QUERIES, DETR_WIDTH))
        self.class_head = mlp(DETR_WIDTH, DETR_CLASSES)
        self.box_head = mlp(DETR_WIDTH, DETR_WIDTH, DETR_WIDTH, 4)

    def forward(self, pixels: Tensor) -> tuple[Tensor, DetrOutput, Tensor]:
        """The encoder's map (1, 256, h, w), the detections, and the ResNet's map of stride 8."""
        maps = self.backbone(pixels)
        tokens = self.encoder(self.input_projection([maps["res5"]]))
        position = self.queries[None, None]
        embeddings = self.decoder(torch.zeros_like(position), position, tokens, None)[-1, 0, 0]
        with torch.autocast(pixels.device.type, enabled=False):
            embeddings = embeddings.float()
            boxes, logits = self.box_head(embeddings).sigmoid(), self.class_head(embeddings)
        features = tokens.features[0].T.unflatten(-1, tokens.shapes[0]).float()
        return features[None], DetrOutput(boxes, logits, embeddings), maps["res3"]


def _narrowed(fine: Tensor) -> Tensor:
    """(1, C, h, w) -> (1, FINE_CHANNELS, h, w), by means of channels: an eighth of the cache."""
    means = fine.permute(0, 2, 3, 1).unflatten(-1, (FINE_CHANNELS, -1)).mean(-1).float()
    return F.layer_norm(means, (FINE_CHANNELS,)).permute(0, 3, 1, 2)


class FrozenBackbone(Backbone):
    """DETR knows where COCO's things are. DINOv2 knows what everything else looks like."""

    def __init__(
        self,
        detr: Detr | None,
        with_dino: bool,
        with_self_similarity: bool,
        with_thumbnail: bool,
        with_fine: bool = False,
    ) -> None:
        super().__init__()
        self.detr, self.dino = detr, dino.Dino() if with_dino else None
        self.with_self_similarity = with_dino and with_self_similarity
        self.with_fine = with_fine
        self.thumbnail_cells = 4 if with_fine else 2 * with_thumbnail  # across a cell of features
        self.channels = DETR_WIDTH * (detr is not None) + dino.WIDTH * with_dino
        self._out_features, self._out_feature_strides = ["features"], {"features": STRIDE}
        added = self_similarity.CHANNELS * self.with_self_similarity
        self._out_feature_channels = {"features": self.channels + added}
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "FrozenBackbone":
        return super().train(False)

    def extra_repr(self) -> str:
        return f"thumbnail_cells={self.thumbnail_cells}, with_fine={self.with_fine}"

    def forward(self, pixels: Tensor) -> FrozenOutput:
        """One normalised picture, (1, 3, H, W), with no padding."""
        grid = [(side + STRIDE - 1) // STRIDE for side in pixels.shape[-2:]]
        maps, detected, thumbnail, fine = [], None, None, None
        if self.detr is not None:
            features, detected, detailed = self.detr(pixels)
            maps.append(F.interpolate(features, grid, mode="bilinear"))
            if self.with_fine:
                size = [cells * 2 for cells in grid]
                fine = F.interpolate(_narrowed(detailed), size, mode="bilinear")[0]
        if self.dino is not None:
            size = [cells * dino.PATCH for cells in grid]
            maps.append(self.dino(F.interpolate(pixels, size, mode="bilinear")).float())
        if self.thumbnail_cells:
            size = [cells * self.thumbnail_cells for cells in grid]
            thumbnail = F.interpolate(pixels, size, mode="bilinear")[0].float()
        return FrozenOutput(torch.cat(maps, 1)[0], detected, thumbnail, fine)

    def completed(self, features: Tensor) -> Tensor:
        """`features` with the channels that are made after augmentation, and so are not cached."""
        features = features.float()
        if not self.with_self_similarity:
            return features
        boxes = self_similarity.self_similarity_boxes(features[-dino.WIDTH :])
        return torch.cat([one.permute(1, 2, 0) for one in (features, boxes)], 2).permute(2, 0, 1)


@BACKBONE_REGISTRY.register()
def build_frozen_trunk(cfg: CfgNode, input_shape: ShapeSpec) -> FrozenBackbone:
    """A model for given boxes needs no detector, and so has no DETR."""
    keys, cfg = cfg.MODEL.RELATION, cfg.clone()
    cfg.defrost()
    cfg.MODEL.RESNETS.OUT_FEATURES = ["res3", "res5"]
    detr = None if keys.GIVEN_BOXES.ENABLED else Detr(build_resnet_backbone(cfg, input_shape))
    with_dino = bool(keys.TRUNK.DINO_WEIGHTS)
    options = keys.TRUNK.LOOK_ALIKES, keys.SEEDING.COLOURS, has_cascade(cfg)
    return FrozenBackbone(detr, with_dino, *options)
