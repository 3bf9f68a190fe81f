"""What MODEL.WEIGHTS and --weights can name."""

import os

from torch import Tensor

from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.weights.checkpoint import Checkpoint, read_contents, tensors_of
from relation_det.weights.detr import is_detr, rename_detr
from relation_det.weights.hub import weights_file
from relation_det.weights.qpic import convert_qpic
from relation_det.weights.starter import TRAINED_PARTS, read_starter


def read_tensors(source: str) -> dict[str, Tensor]:
    return tensors_of(read_contents(weights_file(source)), source)


class DetrWeights(dict[str, Tensor]):
    """Under our names."""


def read_source(source: str | os.PathLike) -> Checkpoint | DetrWeights | dict[str, Tensor]:
    """A trained model, DETR, or any other tensors, such as a backbone's."""
    if source in TRAINED_PARTS:
        return read_starter(str(source), read_tensors)
    contents = read_contents(weights_file(source))
    if "format_version" in contents:
        return Checkpoint.from_contents(contents, str(source))
    weights = tensors_of(contents, str(source))
    if not is_detr(weights):
        return weights
    detr = DetrWeights(rename_detr(weights, str(source)))
    return convert_qpic(detr, str(source)) if "predicate_head.0.weight" in detr else detr


def read_trained(source: str | os.PathLike) -> Checkpoint:
    stored = read_source(source)
    if isinstance(stored, DetrWeights):
        raise InputError(f"{source}: is DETR, which knows no relations. Train from it first.")
    if not isinstance(stored, Checkpoint):
        raise InputError(f"{source}: is not a checkpoint of relation_det, DETR or QPIC.")
    return stored


def stored_vocabulary(source: str) -> Vocabulary | None:
    """The classes of a trained model that needs no download."""
    stored = read_source(source) if source in TRAINED_PARTS or user_path(source).is_file() else None
    return stored.vocabulary if isinstance(stored, Checkpoint) else None
