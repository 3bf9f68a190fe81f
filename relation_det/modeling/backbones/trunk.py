"""Two frozen, pretrained models as one backbone, whose output can be computed once and kept."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone, build_resnet_backbone
from torch import Tensor, nn

from relation_det.modeling.backbones import dino, look_alikes
from relation_det.modeling.layers.tokens import Tokenizer
from relation_det.modeling.layers.transformer import Decoder, DecoderLayer, Encoder, LayerShape, mlp

DETR_WIDTH, DETR_LAYERS, DETR_QUERIES, DETR_CLASSES = 256, 6, 100, 92
STRIDE = 20


class TrunkOutput(NamedTuple):
    """For one picture; or, with a leading B, for a batch."""

    features: Tensor  # (C, h, w), which span the picture exactly
    boxes: Tensor  # (100, 4): DETR's detections, (cx, cy, w, h) as fractions of the picture
    logits: Tensor  # (100, 92), by COCO id
    embeddings: Tensor  # (100, 256)


class Detr(nn.Module):
    """DETR whole, with its weights named as `rename_detr` names them."""

    def __init__(self, resnet: Backbone) -> None:
        super().__init__()
        shape = LayerShape()
        self.backbone = resnet
        self.tokenizer = Tokenizer([resnet.output_shape()["res5"].channels], shape.width)
        self.encoder = Encoder(shape, DETR_LAYERS)
        self.decoder = Decoder([DecoderLayer(shape) for _ in range(DETR_LAYERS)], shape.width)
        self.queries = nn.Parameter(torch.zeros(DETR_QUERIES, shape.width))
        self.class_head = mlp(shape.width, DETR_CLASSES)
        self.box_head = mlp(shape.width, shape.width, shape.width, 4)

    def forward(self, pixels: Tensor) -> TrunkOutput:
        tokens = self.encoder(self.tokenizer([self.backbone(pixels)["res5"]]))
        position = self.queries[None, None]
        embeddings = self.decoder(torch.zeros_like(position), position, tokens, None)[-1, 0, 0]
        with torch.autocast(pixels.device.type, enabled=False):
            embeddings = embeddings.float()
            boxes, logits = self.box_head(embeddings).sigmoid(), self.class_head(embeddings)
        features = tokens.features[0].T.unflatten(-1, tokens.shapes[0]).float()
        return TrunkOutput(features, boxes, logits, embeddings)


class FrozenTrunk(Backbone):
    """DETR knows where COCO's things are. DINOv2 knows what everything else looks like."""

    def __init__(self, resnet: Backbone, with_dino: bool, with_look_alikes: bool) -> None:
        super().__init__()
        self.detr = Detr(resnet)
        self.dino = dino.Dino() if with_dino else None
        self._out_features, self._out_feature_strides = ["features"], {"features": STRIDE}
        self.with_look_alikes = with_dino and with_look_alikes
        channels = (
            DETR_WIDTH + dino.WIDTH * with_dino + look_alikes.CHANNELS * self.with_look_alikes
        )
        self._out_feature_channels = {"features": channels}
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "FrozenTrunk":
        return super().train(False)

    def forward(self, pixels: Tensor) -> TrunkOutput:
        """One normalised picture, (1, 3, H, W), with no padding."""
        output = self.detr(pixels)
        grid = [(side + STRIDE - 1) // STRIDE for side in pixels.shape[-2:]]
        maps = [F.interpolate(output.features[None], grid, mode="bilinear")]
        if self.dino is not None:
            size = [cells * dino.PATCH for cells in grid]
            maps.append(self.dino(F.interpolate(pixels, size, mode="bilinear")).float())
        return output._replace(features=torch.cat(maps, 1)[0])

    def completed(self, features: Tensor) -> Tensor:
        """`features` with the channels that are made after augmentation, and so are not cached."""
        features = features.float()
        if not self.with_look_alikes:
            return features
        extents = look_alikes.look_alike_extents(features[DETR_WIDTH:])
        return torch.cat([one.permute(1, 2, 0) for one in (features, extents)], 2).permute(2, 0, 1)


@BACKBONE_REGISTRY.register()
def build_frozen_trunk(cfg: CfgNode, input_shape: ShapeSpec) -> FrozenTrunk:
    keys = cfg.MODEL.RELATION.TRUNK
    return FrozenTrunk(
        build_resnet_backbone(cfg, input_shape), bool(keys.DINO_WEIGHTS), keys.LOOK_ALIKES
    )
