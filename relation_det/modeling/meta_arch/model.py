"""The Detectron2 models: pictures in; losses, or pairs, out."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, Backbone, build_backbone
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from relation_det.config.checks import check_config
from relation_det.data.catalog import load_dataset
from relation_det.data.mapper import Sample
from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.backbones.folding import fold_frozen_norms
from relation_det.modeling.backbones.frozen import FrozenBackbone, FrozenOutput
from relation_det.modeling.builders.papers import build_dds, build_pst
from relation_det.modeling.builders.stages import choose_builder
from relation_det.modeling.criterion import GivenBoxCriterion, SetCriterion
from relation_det.modeling.given_boxes import batch_of_boxes
from relation_det.modeling.layers.heads import NamedClassifier, Outputs
from relation_det.modeling.layers.tokens import (
    DetrOutput,
    ImageFeatures,
    InputProjection,
    stack_padded,
)
from relation_det.modeling.losses.targets import Totals
from relation_det.modeling.meta_arch.one_stage import OneStage
from relation_det.modeling.meta_arch.two_stage import TwoStage
from relation_det.modeling.name_embedder import NameEmbedder
from relation_det.modeling.networks.entities import GivenBoxes
from relation_det.modeling.readout import Readout
from relation_det.postprocess.post_processor import PostProcessor
from relation_det.structures import ROLES, Relations
from relation_det.utils.errors import InputError
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.detr import rename_detr
from relation_det.weights.migrations import from_version_1, is_version_1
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

    build_parts: ClassVar[Any]  # a builder -> the `network`, `criterion` and `readout`
    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        in_features: Sequence[str],
        input_projection: InputProjection,
        network: OneStage | TwoStage,
        criterion: SetCriterion | GivenBoxCriterion,
        readout: Readout,
        post_processor: PostProcessor,
        vocabulary: Vocabulary,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        with_thumbnail: bool,
        config: CfgNode,
    ) -> None:
        super().__init__()
        fold_frozen_norms(backbone)
        self.backbone, self.input_projection, self.network = backbone, input_projection, network
        self.is_frozen = isinstance(backbone, FrozenBackbone)
        self.strides = {name: backbone.output_shape()[name].stride for name in in_features}
        self.criterion, self.readout, self.post_processor = criterion, readout, post_processor
        self.vocabulary, self.with_thumbnail, self.cfg = vocabulary, with_thumbnail, config
        self.provenance = Provenance()
        self.calibration: dict[str, Any] = {}
        self._names = NameEmbedder(config.MODEL.RELATION.GIVEN_BOXES.TEXT_ENCODER)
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
        except (
            AssertionError,
            LookupError,
            ValueError,
        ) as error:  # how Detectron2 refuses a setting
            raise InputError(
                f"{cfg.MODEL.BACKBONE.NAME} cannot be built ({type(error).__name__}: {error}). "
                "Check its settings, such as MODEL.RESNETS."
            ) from error
        shapes = backbone.output_shape()
        deformable = keys.ATTENTION == "deformable"
        levels = keys.LEVELS if deformable else 1
        in_features = sorted(shapes, key=lambda name: shapes[name].stride)[-levels:]
        channels = [shapes[name].channels for name in in_features]
        builder, coarser = choose_builder(cfg)(cfg, vocabulary, levels), levels - len(channels)
        return {
            "backbone": backbone,
            "in_features": in_features,
            "input_projection": InputProjection(channels, keys.HIDDEN_DIM, coarser, deformable),
            **cls.build_parts(builder),
            "post_processor": builder.post_processor(),
            "vocabulary": vocabulary,
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "with_thumbnail": keys.SEEDING.COLOURS,
            "config": cfg.clone(),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Also QPIC's and format 1's names, of which Detectron2's checkpointer would only warn."""
        if "verb_class_embed.weight" in state_dict:
            state_dict = convert_qpic(rename_detr(dict(state_dict), "QPIC"), "QPIC").weights
        elif is_version_1(state_dict):
            state_dict = from_version_1(state_dict)
        result = super().load_state_dict(state_dict, *args, **kwargs)
        for classifier, names in self._named_classifiers():
            self._names.remember(names, classifier.names)
        return result

    def _named_classifiers(self) -> list[tuple[NamedClassifier, list[str]]]:
        things, predicates = self.vocabulary.thing_classes, self.vocabulary.predicate_classes
        return [
            (module, predicates if path.endswith("predicate_class") else things)
            for path, module in self.named_modules()
            if isinstance(module, NamedClassifier)
        ]

    def embed_class_names(self) -> None:
        """Before training. Names that came with the weights keep their embeddings."""
        for classifier, names in self._named_classifiers():
            classifier.names.copy_(self._names(names))

    def checkpoint(self) -> Checkpoint:
        described = self.cfg, self.vocabulary, {}, self.provenance, self.calibration
        return Checkpoint(self.state_dict(), *described)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def state_shape(self) -> tuple[int, int] | None:
        """The shape of one frame's temporal state; None if the model has none."""
        return self.network.decoder.state_shape

    def forward(self, batch: Sequence[Sample], totals: Totals | None = None) -> Any:
        """
        Args:
            batch: for each picture, `image` (3, H, W) from 0 to 255, or a frozen backbone's output
                as `frozen`. Optionally `height` and `width`, to scale the boxes to; `detections`
                in that size, to relate; and the `state` of the frame before. In training,
                `instances` and `relations`, as `RelationMapper` gives them.
            totals: the counts of the whole batch, where this is a part of it.

        Returns:
            In training, the losses. Otherwise, for each picture, `relations`: Instances with a row
            for each pair, best first and in pixels; `indexed_relations`: the same as `Relations`;
            and from a temporal model, `state`.
        """
        if self.training:
            return self.losses_and_state(batch, totals)[0]
        found, states = self.predict(batch)
        return [
            {"relations": _as_instances(relations).to(self.device), "indexed_relations": relations}
            | ({} if states is None else {"state": states[at]})
            for at, relations in enumerate(found)
        ]

    def predict(self, batch: Sequence[Sample]) -> tuple[list[Relations], Tensor | None]:
        """Each picture's relations, and the states for the next frames."""
        outputs = self.run_network(batch)
        found = [self.read(outputs, at, sample)[0] for at, sample in enumerate(batch)]
        return found, outputs.get("state")

    def read(self, outputs: Outputs, picture: int, sample: Sample) -> tuple[Relations, Any]:
        """One picture's relations, and the query that each came from."""
        size = (
            (sample["height"], sample["width"])
            if "height" in sample
            else sample["image"].shape[-2:]
        )
        given = sample.get("detections")
        read = self.readout if given is None else self.readout.of_given_boxes
        detector = self.readout.of_detector(outputs, picture) if given is None else None
        return self.post_processor(
            _as_numpy(read(outputs, picture)), tuple(size), given, detector and _as_numpy(detector)
        )

    def losses_and_state(
        self, batch: Sequence[Sample], totals: Totals | None = None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        outputs = self.run_network(batch)
        with torch.autocast(self.device.type, enabled=False):
            return self.criterion(outputs, batch, totals), outputs.get("state")

    def run_network(self, batch: Sequence[Sample]) -> Outputs:
        given, state = self._given_boxes(batch), None
        if self.state_shape is not None:
            blank = self.pixel_mean.new_zeros(self.state_shape)
            states = [sample.get("state") for sample in batch]
            state = torch.stack([blank if one is None else one.to(self.device) for one in states])
        image = self._frozen_features(batch) if self.is_frozen else self._learnt_features(batch)
        return self.network(image, state, given)

    def require_mode(self, has_boxes: bool) -> None:
        name = self.cfg.MODEL.WEIGHTS or "this model"
        if has_boxes and not self.network.takes_boxes:
            raise InputError(
                f"{name}: a one-stage model finds its own boxes, and cannot take yours. The "
                "starter can, as can a model trained by configs/finetune/given_boxes.yaml."
            )
        if self.network.needs_boxes and not has_boxes:
            raise InputError(f"{name}: has no detector of its own. Give it --boxes or --detector.")

    def _given_boxes(self, batch: Sequence[Sample]) -> GivenBoxes | None:
        from_labels = self.training and self.network.needs_boxes
        has_boxes = from_labels or batch[0].get("detections") is not None
        self.require_mode(has_boxes)
        if not has_boxes:
            return None
        embed = self._names if self.network.needs_boxes else None
        return batch_of_boxes(batch, self.vocabulary.thing_classes, embed, self.device)

    def _learnt_features(self, batch: Sequence[Sample]) -> ImageFeatures:
        images = [self._normalized(sample["image"]) for sample in batch]
        pixels, sizes = stack_padded(images, self.backbone.size_divisibility)
        features = self.backbone(pixels)
        extents = None if sizes is None else [(sizes / s).ceil() for s in self.strides.values()]
        tokens = self.input_projection([features[name] for name in self.strides], extents)
        return ImageFeatures(tokens, self._thumbnails(images))

    def _frozen_features(self, batch: Sequence[Sample]) -> ImageFeatures:
        def moved(tensors: Any) -> list[Tensor]:
            return [one.to(self.device, non_blocking=True) for one in tensors]

        outputs = [one.get("frozen") or self.run_frozen(one["image"]) for one in batch]
        maps, detected, thumbnails = zip(*outputs, strict=True)
        features, sizes = stack_padded([self.backbone.completed(one) for one in moved(maps)])
        tokens = self.input_projection([features], None if sizes is None else [sizes])
        if not all(shown := [one.get("has_photo", True) for one in batch]):
            [mask] = moved([torch.tensor(shown)[:, None, None]])
            tokens = tokens._replace(features=tokens.features * mask)
        detr = None
        if detected[0] is not None:
            detr = DetrOutput(*(torch.stack(moved(field)) for field in zip(*detected, strict=True)))
        return ImageFeatures(tokens, self._thumbnails(thumbnails), detr)

    def _thumbnails(self, images: Sequence[Tensor]) -> Tensor | None:
        if not self.with_thumbnail:
            return None
        moved = (image[None].to(self.device, non_blocking=True).float() for image in images)
        return torch.cat([F.interpolate(one, THUMBNAIL_SIZE, mode="bilinear") for one in moved])

    def _normalized(self, image: Tensor) -> Tensor:
        return (image.to(self.device, non_blocking=True) - self.pixel_mean) / self.pixel_std

    def run_frozen(self, image: Tensor) -> FrozenOutput:
        """What a frozen backbone gives for one picture (3, H, W)."""
        return self.backbone(stack_padded([self._normalized(image)])[0])


def _as_numpy(fields: Any) -> Any:
    return fields._make(field.detach().cpu().numpy() for field in fields)


def _as_instances(relations: Relations) -> Instances:
    found, fields = relations.detections, {}
    for role, rows in zip(ROLES, relations.pairs.T, strict=True):
        fields[f"{role}_boxes"] = Boxes(torch.from_numpy(found.boxes[rows]))
        fields[f"{role}_classes"] = torch.from_numpy(found.labels[rows])
        fields[f"{role}_scores"] = torch.from_numpy(found.scores[rows]).float()
    predicates = torch.from_numpy(relations.predicate_scores).float()
    return Instances(relations.image_size, **fields, predicate_scores=predicates)


@META_ARCH_REGISTRY.register()
class PST(RelationModel):
    """Part-and-Sum Transformers."""

    build_parts = staticmethod(build_pst)


@META_ARCH_REGISTRY.register()
class DDS(RelationModel):
    """The Decoupled Dynamic Scene-graph generator."""

    build_parts = staticmethod(build_dds)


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
