"""What MODEL.WEIGHTS and --weights can name."""

import os
import re
from pathlib import Path

from torch import Tensor

from relation_det.data.vocabulary import Vocabulary
from relation_det.metrics.errors import InputError
from relation_det.weights.checkpoint import Checkpoint, read_contents, tensors_of
from relation_det.weights.detr import rename_detr
from relation_det.weights.qpic import convert_qpic
from relation_det.weights.starter import STARTER, read_starter

HUB_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"[\w-]+/[\w.-]+")
_FILE_SUFFIXES = {".pth", ".pt", ".bin", ".pkl", ".ckpt", ".safetensors", ".onnx"}


def is_hub_name(source: str | os.PathLike) -> bool:
    """Such as facebook/detr-resnet-50. A mistyped local path must not be sent to the hub."""
    path = Path(source)
    local = path.suffix.lower() in _FILE_SUFFIXES or path.parent.exists()
    return bool(_HUB_NAME.fullmatch(str(source))) and not local


def weights_file(source: str | os.PathLike) -> Path:
    """A file, a folder as the hub lays it out, or a hub name, which is downloaded once."""
    if not is_hub_name(source):
        return Path(source) / HUB_FILE if (Path(source) / HUB_FILE).is_file() else Path(source)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(str(source), HUB_FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(str(source), HUB_FILE))
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise InputError(
            f"{source}: is no local file, and could not be downloaded from the model hub "
            f"({type(error).__name__}). Check the name and the connection."
        ) from None


def read_tensors(source: str) -> dict[str, Tensor]:
    return tensors_of(read_contents(weights_file(source)), source)


def read_source(source: str | os.PathLike) -> Checkpoint | dict[str, Tensor]:
    """A trained model, or DETR's weights under our names."""
    if source == STARTER:
        return read_starter(read_tensors)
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
    stored = read_source(source) if source == STARTER or Path(source).is_file() else None
    return stored.vocabulary if isinstance(stored, Checkpoint) else None
