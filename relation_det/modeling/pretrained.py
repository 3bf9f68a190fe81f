"""Starting a model from DETR, or from another of our checkpoints."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from detectron2.modeling.backbone.resnet import BottleneckBlock, ResNet
from torch import Tensor, nn

from relation_det.config.changes import INPUT_KEYS, require_same
from relation_det.config.files import restore_config
from relation_det.modeling.layers.attention import DenseTokenAttention
from relation_det.modeling.layers.heads import Heads
from relation_det.modeling.layers.queries import LearnedQueries
from relation_det.modeling.layers.tokens import InputProjection
from relation_det.modeling.layers.transformer import Decoder, Encoder
from relation_det.modeling.meta_arch.model import RelationModel
from relation_det.utils.errors import InputError
from relation_det.utils.names import ids_by_name, predicates_by_name
from relation_det.weights.checkpoint import STARTER, STARTER_FOR_BOXES, Checkpoint
from relation_det.weights.class_names import COCO_CLASSES, rows_by_name
from relation_det.weights.dino import rename_dino
from relation_det.weights.sources import read_source, read_tensors

logger = logging.getLogger(__name__)

Weights = dict[str, Tensor]
_CLASS_ROWS = re.compile(r"(subject|object|entity|predicate)_class\.(0\.)?(weight|bias|names)$")
_IN_DETAIL = {"encoders", "decoder", "heads"}
_FILLERS = {"network", "branches", "layers", "decoders", "inner", "weight", "bias"}


def _part_of(name: str) -> str:
    """The backbone, an encoder, a decoder's kind of layer, a head, ..."""
    name = name.removeprefix("network.decoder.").replace("layers.decoders", "decoder")
    words = [word for word in name.split(".") if word not in _FILLERS and not word.isdigit()]
    shown = 3 if words[0] in ("object", "relation") else 2 if words[0] in _IN_DETAIL else 1
    return ".".join(words[:shown])


class Report(NamedTuple):
    """The names of a model's weights."""

    loaded: list[str]
    new: list[str]

    def __str__(self) -> str:
        def summary(names: list[str]) -> str:
            parts = Counter(map(_part_of, names))
            return ", ".join(f"{part} ({count})" for part, count in parts.items()) or "none"

        return f"Loaded: {summary(self.loaded)}\nNew: {summary(self.new)}"


def initialize(model: RelationModel, source: str) -> Report:
    """Load what fits by design from a hub name or a file, or "" for none; and the frozen parts.

    A weight that should fit and does not is an error.
    """
    stored = read_source(source) if source else None
    own, found = model.state_dict(), Weights()
    if isinstance(stored, Checkpoint):
        require_same(restore_config(stored.config, source), model.cfg, INPUT_KEYS, source)
        found = _from_checkpoint(model, stored, source)
        model.provenance |= stored.provenance
    elif stored is not None:
        found = _from_detr(model, stored, source)
    found |= _frozen_weights(model, found, source)
    for name, value in found.items():
        if value.shape != own[name].shape:
            raise InputError(
                f"{source}: {name} is {tuple(value.shape)} there, but {tuple(own[name].shape)} in "
                'the model. Keep the sizes of those weights, or set MODEL.WEIGHTS to "".'
            )
    model.load_state_dict(own | found)
    model.embed_class_names()
    report = Report(list(found), [name for name in own if name not in found])
    if found:
        logger.info("Starting from %s\n%s", source or "the frozen backbone", report)
    return report


def _with_rows(own: Tensor, stored: Tensor, rows: Sequence[int | None]) -> Tensor:
    """`own`, with each row taken from `stored` where `rows` names one."""
    if own.shape[1:] != stored.shape[1:]:
        return stored  # for the caller to refuse
    merged = own.clone()
    for index, row in enumerate(rows):
        if row is not None:
            merged[index] = stored[row]
    return merged


def _first_queries(own: Tensor, stored: Tensor) -> Tensor:
    """Queries (roles, M, D), the first of which come from `stored` (1 or roles, N, D)."""
    rows = range(min(own.shape[1], stored.shape[1]))
    stored = stored.expand(own.shape[0], -1, -1) if len(stored) == 1 else stored
    return _with_rows(own.transpose(0, 1), stored.transpose(0, 1), rows).transpose(0, 1)


def _from_checkpoint(model: RelationModel, checkpoint: Checkpoint, source: str) -> Weights:
    architecture = checkpoint.config["MODEL"]["META_ARCHITECTURE"]
    if architecture != type(model).__name__:
        raise InputError(
            f"{source}: holds {architecture}, not {type(model).__name__}. Use its config."
        )
    given = checkpoint.config["MODEL"]["RELATION"].get("GIVEN_BOXES", {}).get("ENABLED", False)
    if given != model.network.needs_boxes:
        raise InputError(
            f"{source}: is {'' if given else 'not '}a model for given boxes, unlike this one. "
            f"Use its config, or start from {STARTER if given else STARTER_FOR_BOXES}."
        )
    mine, theirs = model.vocabulary, checkpoint.vocabulary
    things = rows_by_name(mine.thing_classes, theirs.thing_classes)
    predicates = predicates_by_name(mine.predicate_classes, theirs.predicate_classes)
    if model.network.needs_boxes:  # which tells "worker" from "person" by their names
        things = ids_by_name(
            mine.thing_classes, theirs.thing_classes, range(len(theirs.thing_classes))
        )
    their_types: dict[tuple, int] = {row[:3]: at for at, row in enumerate(theirs.triplet_counts)}
    types = [
        their_types.get((things[s], predicates[p], things[o])) for s, p, o, _ in mine.triplet_counts
    ]

    def by_class(own: Tensor, stored: Tensor, rows: Sequence[int | None], known: int) -> Tensor:
        """Rows after the classes' own, such as "no object", keep their order."""
        return _with_rows(own, stored, [*rows, *range(known, len(stored))][: len(own)])

    found = {}
    for name, own in model.state_dict().items():
        if (stored := checkpoint.weights.get(name)) is None:
            continue
        head = _CLASS_ROWS.search(name)
        if head and head[1] == "predicate":
            stored = by_class(own, stored, predicates, len(theirs.predicate_classes))
        elif head:
            stored = by_class(own, stored, things, len(theirs.thing_classes))
        elif ".triplet_class." in name:
            stored = by_class(own, stored, types, len(their_types))
        elif name.endswith("class_embedding.weight"):
            stored = by_class(own.T, stored.T, things, len(theirs.thing_classes)).T
        elif name.endswith(("queries.position", "queries.content")):
            stored = _first_queries(own, stored)
        found[name] = stored
    return found


def _from_detr(model: RelationModel, detr: Weights, source: str) -> Weights:
    def take(name: str) -> Tensor:
        if name not in detr:
            raise InputError(f"{source}: has no weight for {name}. Is the model deeper than DETR?")
        return detr[name]

    blocks = [block for block in model.modules() if isinstance(block, BottleneckBlock)]
    if any(block.conv1.stride != (1, 1) for block in blocks):
        raise InputError(f"{source}: DETR's ResNet needs MODEL.RESNETS.STRIDE_IN_1X1 False.")
    if not any(isinstance(module, ResNet) for module in model.modules()):
        raise InputError(f'{source}: DETR has a ResNet, this model none. Set MODEL.WEIGHTS to "".')
    if model.is_frozen:
        return {f"backbone.detr.{name}": take(name) for name in model.backbone.detr.state_dict()}
    rows = [*rows_by_name(model.vocabulary.thing_classes, COCO_CLASSES), -1]
    return {
        f"{path}.{name}": value
        for path, module in model.named_modules()
        for name, value in _detr_weights_for(module, take, rows)
    }


def _frozen_weights(model: RelationModel, found: Weights, source: str) -> Weights:
    """DINOv2's, unless the source had them. What cannot learn must not stay random."""
    frozen = [f"backbone.{name}" for name in model.backbone.state_dict()] * model.is_frozen
    missing = [name for name in frozen if name not in found]
    if any(name.startswith("backbone.detr.") for name in missing):
        raise InputError(f"{source}: has no frozen DETR. Start from facebook/detr-resnet-50.")
    if not missing:
        return {}
    dino = model.cfg.MODEL.RELATION.TRUNK.DINO_WEIGHTS
    stored = {f"backbone.dino.{k}": v for k, v in rename_dino(read_tensors(dino)).items()}
    if absent := [name for name in missing if name not in stored]:
        raise InputError(f"{dino}: has no weight for {absent[0]}, so it is not DINOv2-small.")
    return {name: stored[name] for name in missing}


def _detr_weights_for(
    module: nn.Module, take: Callable[[str], Tensor], class_rows: list[int | None]
) -> Iterator[tuple[str, Tensor]]:
    """Deformable layers have other shapes and other inputs, so they take only self-attention."""

    def copy(prefix: str, keep: str = "") -> Iterator[tuple[str, Tensor]]:
        names = [name for name in module.state_dict() if not name.endswith("num_batches_tracked")]
        return ((name, take(f"{prefix}.{name}")) for name in names if re.search(keep, name))

    is_dense = any(isinstance(part, DenseTokenAttention) for part in module.modules())
    if isinstance(module, ResNet):
        yield from copy("backbone")
    elif isinstance(module, InputProjection) and isinstance(module.norms[0], nn.Identity):
        yield from copy("input_projection")
    elif isinstance(module, Encoder) and is_dense:
        yield from copy("encoder")
    elif isinstance(module, Decoder):
        yield from copy("decoder", "^(?!.*intra_relation)" if is_dense else "self_attention")
    elif isinstance(module, LearnedQueries) and module.reference is None:
        yield "position", _first_queries(module.position.data, take("queries")[None])
    elif isinstance(module, Heads) and not module.residual:
        for name, own in module.state_dict().items():
            head, _, rest = name.partition(".")
            if head.endswith("_box"):
                yield name, take(f"box_head.{rest}")
            elif head != "predicate_class":
                yield name, _with_rows(own, take(f"class_head.{rest}"), class_rows)
