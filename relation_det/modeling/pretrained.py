"""Starting a model from DETR, from another of our checkpoints, or from a backbone's weights."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from relation_det.config.changes import INPUT_KEYS, require_same
from relation_det.config.checks import has_cascade, paper_of
from relation_det.config.files import restore_config
from relation_det.modeling.backbones.timm_models import TimmBackbone
from relation_det.modeling.from_detr import weights_from_detr
from relation_det.modeling.meta_arch.model import RelationModel
from relation_det.modeling.other_weights import place_by_name
from relation_det.modeling.weight_rows import first_queries, with_rows
from relation_det.utils.errors import InputError
from relation_det.utils.names import ids_by_name, predicates_by_name
from relation_det.utils.synonyms import rows_by_name
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.dino import rename_dino
from relation_det.weights.names import STARTER, STARTER_FOR_BOXES
from relation_det.weights.pair_prior import PRIORS_TEXT_ENCODER, read_pair_prior
from relation_det.weights.provenance import Provenance
from relation_det.weights.sources import DetrWeights, read_source, read_tensors

logger = logging.getLogger(__name__)

Weights = dict[str, Tensor]
_CLASS_ROWS = re.compile(r"(subject|object|entity|predicate)_class\.(0\.)?(weight|bias|names)$")
_PRIOR = "network.proposer.prior."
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
    elif isinstance(stored, DetrWeights):
        found = weights_from_detr(model, stored, source)
    elif stored is not None:
        found = _from_others(model, stored, source)
    found |= _backbone_weights(model, found)
    found |= _frozen_weights(model, found, source)
    found |= _pair_prior(model, found)
    _require_shapes(found, own, source)
    model.load_state_dict(own | found)
    model.embed_class_names()
    report = Report(list(found), [name for name in own if name not in found])
    if found:
        logger.info("Starting from %s\n%s", source or "the backbone's own weights", report)
    return report


def _require_shapes(found: Weights, own: Weights, source: str) -> None:
    for name, value in found.items():
        if value.shape != own[name].shape:
            raise InputError(
                f"{source}: {name} is {tuple(value.shape)} there, but {tuple(own[name].shape)} in "
                'the model. Keep the sizes of those weights, or set MODEL.WEIGHTS to "".'
            )


def _from_others(model: RelationModel, stored: Weights, source: str) -> Weights:
    found = place_by_name(model, stored, source)
    _require_shapes(found, model.state_dict(), source)
    stems = {name.rpartition(".")[2] for name in found if ".stem.conv1.norm." in name}
    if stems == {"weight", "bias"} and model.cfg.INPUT.FORMAT != "BGR":  # Caffe2 kept no statistics
        raise InputError(
            f"{source}: comes from Caffe2, so it needs INPUT.FORMAT BGR, and the MODEL.PIXEL_MEAN, "
            "PIXEL_STD and RESNETS.STRIDE_IN_1X1 of its Detectron2 config."
        )
    return found


def _backbone_weights(model: RelationModel, found: Weights) -> Weights:
    if source := model.cfg.MODEL.RELATION.BACKBONE_WEIGHTS:
        placed = _from_others(model, read_tensors(source), source)
        return {name: value for name, value in placed.items() if name.startswith("backbone.")}
    if isinstance(model.backbone, TimmBackbone) and not any(
        n.startswith("backbone.") for n in found
    ):
        return {f"backbone.{k}": v for k, v in model.backbone.pretrained_weights().items()}
    return {}


def _from_checkpoint(model: RelationModel, checkpoint: Checkpoint, source: str) -> Weights:
    architecture = checkpoint.config["MODEL"]["META_ARCHITECTURE"]
    if paper_of(architecture, source) != model.paper:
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
        return with_rows(own, stored, [*rows, *range(known, len(stored))][: len(own)])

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
            stored = first_queries(own, stored)
        found[name] = stored
    return found


def _pair_prior(model: RelationModel, found: Weights) -> Weights:
    """The shipped one, unless the source had its own. A predicate new to it starts by its name."""
    keys = model.cfg.MODEL.RELATION
    is_wanted = has_cascade(model.cfg) and keys.SEEDING.PRETRAINED_PRIOR
    if not is_wanted or any(name.startswith(_PRIOR) for name in found):
        return {}
    if Path(keys.GIVEN_BOXES.TEXT_ENCODER).name != Path(PRIORS_TEXT_ENCODER).name:
        raise InputError(
            f"the pair prior knows names as {PRIORS_TEXT_ENCODER} embeds them. For another "
            "TEXT_ENCODER, set MODEL.RELATION.SEEDING.PRETRAINED_PRIOR False."
        )
    weights, known = read_pair_prior()
    rows, own = predicates_by_name(model.vocabulary.predicate_classes, known), model.state_dict()
    for name in filter(_CLASS_ROWS.search, weights):
        weights[name] = with_rows(own[_PRIOR + name], weights[name].float(), rows)
    model.provenance |= Provenance(from_starters_labels=True)
    return {_PRIOR + name: value for name, value in weights.items()}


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
