"""What MODEL.WEIGHTS and --weights can name."""

import os

from torch import Tensor

from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.weights.checkpoint import Checkpoint, read_contents, tensors_of
from relation_det.weights.detr import rename_detr
from relation_det.weights.hub import weights_file
from relation_det.weights.qpic import convert_qpic
from relation_det.weights.starter import TRAINED_PARTS, read_starter


def read_tensors(source: str) -> dict[str, Tensor]:
    return tensors_of(read_contents(weights_file(source)), source)


def read_source(source: str | os.PathLike) -> Checkpoint | dict[str, Tensor]:
    """A trained model, or DETR's weights under our names."""
    if source in TRAINED_PARTS:
        return read_starter(str(source), read_tensors)
    contents = read_contents(weights_file(source))
    if "format_version" in contents:
        return Checkpoint.from_contents(contents, str(source))
    weights = rename_detr(tensors_of(contents, str(source)), str(source))
    return convert_qpic(weights, str(source)) if "predicate_head.0.weight" in weights else weights


def read_trained(source: str | os.PathLike) -> Checkpoint:
    stored = read_source(source)
    if not isinstance(stored, Checkpoint):
        raise InputError(f"{source}: is DETR, which knows no relations. Train from it first.")
    return stored


def stored_vocabulary(source: str) -> Vocabulary | None:
    """The classes of a trained model in a local file."""
    stored = read_source(source) if source in TRAINED_PARTS or user_path(source).is_file() else None
    return stored.vocabulary if isinstance(stored, Checkpoint) else None
