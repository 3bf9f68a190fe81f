"""The Detectron2 models: pictures in; losses, or pairs, out."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, Backbone
from detectron2.utils import comm
from torch import Tensor, nn

from relation_det.config.checks import check_config
from relation_det.config.unused import refuse_other_models_keys
from relation_det.data.catalog import load_dataset
from relation_det.data.mapper import Sample, require_mapped
from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.backbones.folding import fold_frozen_norms
from relation_det.modeling.backbones.frozen import FrozenBackbone
from relation_det.modeling.builders.inputs import (
    build_registered_backbone,
    building_for,
    config_of_arguments,
    find_vocabulary,
    pixel_statistics,
    project_features,
)
from relation_det.modeling.builders.papers import build_dds, build_pst
from relation_det.modeling.builders.stages import choose_builder
from relation_det.modeling.criterion import GivenBoxCriterion, SetCriterion
from relation_det.modeling.given_boxes import batch_of_boxes
from relation_det.modeling.instances import entities_as_instances, pairs_as_instances
from relation_det.modeling.layers.heads import NamedClassifier, Outputs
from relation_det.modeling.layers.tokens import (
    DetrOutput,
    FrozenOutput,
    ImageFeatures,
    stack_padded,
)
from relation_det.modeling.losses.targets import Totals
from relation_det.modeling.meta_arch.one_stage import OneStage
from relation_det.modeling.meta_arch.two_stage import TwoStage
from relation_det.modeling.name_embedder import NameEmbedder
from relation_det.modeling.networks.entities import GivenBoxes
from relation_det.modeling.networks.trust import is_held_out
from relation_det.modeling.readout import Readout
from relation_det.modeling.video_memory import VideoMemory, with_earlier_states
from relation_det.postprocess.graph_builder import GraphBuilder
from relation_det.structures import Relations, require_mode
from relation_det.utils.errors import InputError
from relation_det.weights.checkpoint import HEADER_KEY, Checkpoint
from relation_det.weights.provenance import Provenance

THUMBNAIL_SIZE = (64, 64)


class RelationModel(nn.Module):
    """Backbone, network, loss and inference: all that PST and DDS have in common."""

    paper: ClassVar[str] = ""  # whose section of the config it reads
    build_parts: ClassVar[Any]  # a builder -> the `network`, `criterion` and `readout`
    cfg: CfgNode
    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        vocabulary: Vocabulary | str,
        backbone: Backbone | None = None,
        config: CfgNode | str | None = None,
        **settings: Any,
    ) -> None:
        """
        Args:
            vocabulary: the classes, or the name or file of the training set that has them.
            backbone: by default, the config's.
            config: a YAML file to start from; by default the paper's settings.
            settings: keys of MODEL.RELATION, MODEL.PST or MODEL.DDS, MODEL and INPUT, such as
                `num_queries=50` or `loss={"predicate": "focal"}`.
        """
        super().__init__()
        if not isinstance(config, CfgNode):
            config = config_of_arguments(self.paper, config, backbone, settings)
        elif settings:
            raise TypeError(f"with a config, set {', '.join(settings)} there")
        if not isinstance(vocabulary, Vocabulary):
            dataset = load_dataset(vocabulary)
            vocabulary, provenance = Vocabulary.of([dataset]), Provenance.of([dataset])
        else:
            provenance = Provenance()
        self.cfg, self.vocabulary, self.provenance = config, vocabulary, provenance
        self.backbone = build_registered_backbone(config) if backbone is None else backbone
        fold_frozen_norms(self.backbone)
        self.is_frozen = isinstance(self.backbone, FrozenBackbone)
        self.strides, self.input_projection = project_features(config, self.backbone)
        builder = choose_builder(config)(config, vocabulary, self.input_projection.levels)
        parts = self.build_parts(builder)
        self.network: OneStage | TwoStage = parts["network"]
        self.criterion: SetCriterion | GivenBoxCriterion = parts["criterion"]
        self.readout: Readout = parts["readout"]
        self.post_processor = builder.post_processor()
        self.with_thumbnail = self.cfg.MODEL.RELATION.SEEDING.COLOURS
        self.calibration: dict[str, Any] = {}
        self.source: str | None = None  # of the weights, once a checkpointer has loaded them
        self._names = NameEmbedder(self.cfg.MODEL.RELATION.GIVEN_BOXES.TEXT_ENCODER)
        self._videos = VideoMemory()
        for name, values in zip(
            ("pixel_mean", "pixel_std"), pixel_statistics(config, self.backbone), strict=True
        ):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        check_config(cfg)
        refuse_other_models_keys(cfg)
        vocabulary = find_vocabulary(cfg)
        backbone = build_registered_backbone(cfg)
        return {"config": cfg.clone(), "vocabulary": vocabulary, "backbone": backbone}

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Its metadata holds our header, so that any trainer's checkpoint is enough to predict."""
        weights: Any = super().state_dict(*args, **kwargs)
        if not args and not kwargs:
            weights._metadata[""][HEADER_KEY] = self._checkpoint_of({}).header()
        return weights

    def train(self, mode: bool = True) -> Self:
        self._videos = VideoMemory()  # each pass over a test set begins with `eval()`
        return super().train(mode)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        result = super().load_state_dict(*args, **kwargs)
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
        return self._checkpoint_of(super().state_dict())

    def _checkpoint_of(self, weights: dict[str, Tensor]) -> Checkpoint:
        return Checkpoint(weights, self.cfg, self.vocabulary, {}, self.provenance, self.calibration)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def reads_names(self) -> bool:
        """Whether it relates boxes by their class names, which it learns on the true boxes."""
        return isinstance(self.criterion, GivenBoxCriterion)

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
            `graph`, and its entities as `instances`; the `vocabulary`; and from a temporal model,
            `state`. A frame with a `video_id` and no `state` gets that of the frame before it.
        """
        if self.training:
            for sample in batch:
                require_mapped(sample)
            self.calibration = {}  # the weights are about to change
            return self.losses_and_state(with_earlier_states(batch, self.run_network), totals)[0]
        if len(batch) > 1 and self.state_shape and any("video_id" in one for one in batch):
            return [self.forward([sample])[0] for sample in batch]
        found, states = self.predict([self._videos.with_state(sample) for sample in batch])
        results = [self._result(relations) for relations in found]
        if states is not None:
            self._videos.keep(batch[-1], states[-1])
            results = [one | {"state": state} for one, state in zip(results, states, strict=True)]
        return results

    def _result(self, relations: Relations) -> dict[str, Any]:
        graph = GraphBuilder(self.vocabulary, self.calibration)(relations)
        names = list(relations.detections.class_names)
        return {
            "relations": pairs_as_instances(relations).to(self.device),
            "indexed_relations": relations,
            "instances": entities_as_instances(graph, names).to(self.device),
            "graph": graph,
            "vocabulary": self.vocabulary,
        }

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
        if not self.is_frozen:
            return self.network(self._learnt_features(batch), state, given)
        frozen = [one.get("frozen") or self.run_frozen(one["image"]) for one in batch]
        # What follows the backbone is too small to gain from mixed precision.
        with torch.autocast(self.device.type, enabled=False):
            return self.network(self._frozen_features(batch, frozen), state, given)

    def require_mode(self, has_boxes: bool) -> None:
        name = self.cfg.MODEL.WEIGHTS or "this model"
        require_mode(name, has_boxes, self.network.takes_boxes, self.network.needs_boxes)

    def _given_boxes(self, batch: Sequence[Sample]) -> GivenBoxes | None:
        from_labels = self.training and self.reads_names
        has_boxes = from_labels or batch[0].get("detections") is not None
        self.require_mode(has_boxes)
        if not has_boxes:
            return None
        embed = self._names if self.reads_names else None
        return batch_of_boxes(batch, self.vocabulary.thing_classes, embed, self.device)

    def _learnt_features(self, batch: Sequence[Sample]) -> ImageFeatures:
        images = [self._normalized(sample["image"]) for sample in batch]
        pixels, sizes = stack_padded(images, self.backbone.size_divisibility)
        features = self.backbone(pixels)
        extents = None if sizes is None else [(sizes / s).ceil() for s in self.strides.values()]
        tokens = self.input_projection([features[name] for name in self.strides], extents)
        if self.training and comm.get_world_size() > 1:  # DDP needs a gradient for each weight
            idle = sum(one.mean() for name, one in features.items() if name not in self.strides)
            tokens = tokens._replace(features=tokens.features + 0 * idle)
        return ImageFeatures(tokens, self._thumbnails(images))

    def _frozen_features(
        self, batch: Sequence[Sample], outputs: Sequence[FrozenOutput]
    ) -> ImageFeatures:
        outputs = [one.to(self.device) for one in outputs]
        outputs = [one._replace(features=self.backbone.completed(one.features)) for one in outputs]
        maps, detected, thumbnails, _ = zip(*outputs, strict=True)
        features, sizes = stack_padded(maps)
        tokens = self.input_projection([features], None if sizes is None else [sizes])
        if not all(shown := [one.get("has_photo", True) for one in batch]):
            mask = torch.tensor(shown)[:, None, None].to(self.device, non_blocking=True)
            tokens = tokens._replace(features=tokens.features * mask)
        detr = None
        if detected[0] is not None:
            detr = DetrOutput(*map(torch.stack, zip(*detected, strict=True)))
        held_out = None
        if self.training:
            held_out = torch.tensor([is_held_out(one.get("image_id", 1)) for one in batch])
            held_out = held_out.to(self.device, non_blocking=True)
        return ImageFeatures(tokens, self._thumbnails(thumbnails), detr, outputs, held_out)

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


@META_ARCH_REGISTRY.register()
class PST(RelationModel):
    """Part-and-Sum Transformers."""

    paper = "PST"
    build_parts = staticmethod(build_pst)


@META_ARCH_REGISTRY.register()
class DDS(RelationModel):
    """The Decoupled Dynamic Scene-graph generator."""

    paper = "DDS"
    build_parts = staticmethod(build_dds)


def build_relation_model(cfg: CfgNode, vocabulary: Vocabulary) -> RelationModel:
    """As Detectron2's `build_model`, for the given classes."""
    with building_for(vocabulary):
        model = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg)
    try:
        return model.to(cfg.MODEL.DEVICE)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"cannot use the device {cfg.MODEL.DEVICE!r} ({reason}). Try cpu."
        ) from None
