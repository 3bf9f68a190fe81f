"""The Detectron2 models: pictures in; losses, or pairs, out."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, Backbone, build_backbone
from torch import Tensor, nn

from relation_det.config.checks import check_config
from relation_det.data.catalog import load_dataset
from relation_det.data.mapper import Sample
from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.backbones.folding import fold_frozen_norms
from relation_det.modeling.backbones.trunk import FrozenTrunk, TrunkOutput
from relation_det.modeling.build import Builder, DDSBuilder, PSTBuilder
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.layers.tokens import Detections, Tokenizer, Tokens, stack_padded
from relation_det.modeling.losses.objective import Objective
from relation_det.modeling.losses.targets import Totals
from relation_det.modeling.networks.dds import DDSNetwork
from relation_det.modeling.networks.pst import PSTNetwork
from relation_det.modeling.pairs import PairReader
from relation_det.utils.errors import InputError
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.detr import rename_detr
from relation_det.weights.provenance import Provenance
from relation_det.weights.qpic import convert_qpic
from relation_det.weights.sources import stored_vocabulary

THUMBNAIL_SIZE = (64, 64)


def find_vocabulary(cfg: CfgNode) -> Vocabulary:
    """The classes of the checkpoint in MODEL.WEIGHTS, or else those of the config's datasets."""
    if vocabulary := stored_vocabulary(cfg.MODEL.WEIGHTS):
        return vocabulary
    if names := cfg.DATASETS.TRAIN or cfg.DATASETS.TEST[:1]:
        return Vocabulary.of([load_dataset(name) for name in names])
    raise InputError("the model needs its classes: set DATASETS.TRAIN, or MODEL.WEIGHTS.")


class RelationModel(nn.Module):
    """Backbone, network, loss and inference: all that PST and DDS have in common."""

    builder: ClassVar[type[Builder]]
    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        in_features: Sequence[str],
        tokenizer: Tokenizer,
        network: PSTNetwork | DDSNetwork,
        objective: Objective,
        reader: PairReader,
        vocabulary: Vocabulary,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        with_thumbnail: bool,
        config: CfgNode,
    ) -> None:
        super().__init__()
        fold_frozen_norms(backbone)
        self.backbone, self.tokenizer, self.network = backbone, tokenizer, network
        self.strides = {name: backbone.output_shape()[name].stride for name in in_features}
        self.objective, self.reader = objective, reader
        self.vocabulary, self.with_thumbnail, self.cfg = vocabulary, with_thumbnail, config
        self.provenance = Provenance()
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode, vocabulary: Vocabulary | None = None) -> dict[str, Any]:
        check_config(cfg)
        keys = cfg.MODEL.RELATION
        vocabulary = vocabulary or find_vocabulary(cfg)
        if cfg.MODEL.BACKBONE.NAME not in BACKBONE_REGISTRY:
            known = ", ".join(name for name, _ in BACKBONE_REGISTRY)
            raise InputError(f"MODEL.BACKBONE.NAME must be a registered backbone: {known}.")
        try:
            backbone = build_backbone(cfg)
        except (AssertionError, KeyError, ValueError) as error:  # how Detectron2 refuses a setting
            raise InputError(
                f"{cfg.MODEL.BACKBONE.NAME} cannot be built ({type(error).__name__}: {error}). "
                "Check its settings, such as MODEL.RESNETS."
            ) from error
        shapes = backbone.output_shape()
        deformable = keys.ATTENTION == "deformable"
        levels = keys.LEVELS if deformable else 1
        in_features = sorted(shapes, key=lambda name: shapes[name].stride)[-levels:]
        channels = [shapes[name].channels for name in in_features]
        return {
            "backbone": backbone,
            "in_features": in_features,
            "tokenizer": Tokenizer(channels, keys.HIDDEN_DIM, levels - len(channels), deformable),
            **cls.builder(cfg, vocabulary, levels).parts(),
            "vocabulary": vocabulary,
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "with_thumbnail": keys.SEEDING.COLOURS,
            "config": cfg.clone(),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Takes QPIC's names too, since Detectron2's checkpointer would only warn about them."""
        if "verb_class_embed.weight" in state_dict:
            state_dict = convert_qpic(rename_detr(dict(state_dict), "QPIC"), "QPIC").weights
        return super().load_state_dict(state_dict, *args, **kwargs)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.state_dict(), self.cfg, self.vocabulary, {}, self.provenance)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def state_shape(self) -> tuple[int, int] | None:
        """The shape of one frame's temporal state; None if the model has none."""
        return getattr(self.network, "state_shape", None)

    def forward(self, batch: Sequence[Sample], totals: Totals | None = None) -> Any:
        """
        Args:
            batch: for each picture, `image` (3, H, W) from 0 to 255. Optionally `height` and
                `width`, to scale the boxes to, and the `state` of the frame before. In training,
                `instances` and `relations`, as `RelationMapper` gives them. A frozen trunk's
                output, as `trunk`, can stand in for the image.
            totals: the counts of the whole batch, where this is a part of it.

        Returns:
            In training, the losses. Otherwise, for each picture, `relations`: Instances with the
            fields of `Pairs`, best first and in pixels; and from a temporal model, `state`.
        """
        if self.training:
            return self.losses_and_state(batch, totals)[0]
        outputs = self.run_network(batch)
        pairs = self.reader(outputs).best_first()
        results: list[dict[str, Any]] = []
        for index, sample in enumerate(batch):
            size = (sample["height"], sample["width"]) if "height" in sample else None
            size = size or sample["image"].shape[-2:]
            results.append({"relations": pairs.instances(index, *size)})
            if "state" in outputs:
                results[-1]["state"] = outputs["state"][index]
        return results

    def losses_and_state(
        self, batch: Sequence[Sample], totals: Totals | None = None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        outputs = self.run_network(batch)
        with torch.autocast(self.device.type, enabled=False):
            return self.objective(outputs, batch, totals), outputs.get("state")

    def run_network(self, batch: Sequence[Sample]) -> Outputs:
        state = None
        if self.state_shape is not None:
            blank = self.pixel_mean.new_zeros(self.state_shape)
            states = [sample.get("state") for sample in batch]
            state = torch.stack([blank if one is None else one.to(self.device) for one in states])
        if isinstance(self.backbone, FrozenTrunk):
            return self.network(self._trunk_tokens(batch), state)
        return self.network(self._backbone_tokens(batch), state)

    def _backbone_tokens(self, batch: Sequence[Sample]) -> Tokens:
        images = [self._normalized(sample["image"]) for sample in batch]
        pixels, sizes = stack_padded(images, self.backbone.size_divisibility)
        features = self.backbone(pixels)
        extents = None if sizes is None else [(sizes / s).ceil() for s in self.strides.values()]
        tokens = self.tokenizer([features[name] for name in self.strides], extents)
        if not self.with_thumbnail:
            return tokens
        small = [F.interpolate(image[None], THUMBNAIL_SIZE, mode="bilinear") for image in images]
        return tokens._replace(thumbnail=torch.cat(small))

    def _trunk_tokens(self, batch: Sequence[Sample]) -> Tokens:
        outputs = [one.get("trunk") or self.run_trunk(one["image"]) for one in batch]
        maps, *found = (
            [one.to(self.device, non_blocking=True) for one in field]
            for field in zip(*outputs, strict=True)
        )
        features, sizes = stack_padded([self.backbone.completed(one) for one in maps])
        tokens = self.tokenizer([features], None if sizes is None else [sizes])
        return tokens._replace(detections=Detections(*map(torch.stack, found)))

    def _normalized(self, image: Tensor) -> Tensor:
        return (image.to(self.device, non_blocking=True) - self.pixel_mean) / self.pixel_std

    def run_trunk(self, image: Tensor) -> TrunkOutput:
        """What a frozen trunk gives for one picture (3, H, W)."""
        return self.backbone(stack_padded([self._normalized(image)])[0])


@META_ARCH_REGISTRY.register()
class PST(RelationModel):
    """Part-and-Sum Transformers."""

    builder = PSTBuilder


@META_ARCH_REGISTRY.register()
class DDS(RelationModel):
    """The Decoupled Dynamic Scene-graph generator."""

    builder = DDSBuilder


def build_relation_model(cfg: CfgNode, vocabulary: Vocabulary) -> RelationModel:
    """As Detectron2's `build_model`, for the given classes."""
    model = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg, vocabulary=vocabulary)
    try:
        return model.to(cfg.MODEL.DEVICE)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"cannot use the device {cfg.MODEL.DEVICE!r} ({reason}). Try cpu."
        ) from None
