"""The formats that the modules of `readers/` declare, and reading a file in any of them."""

import pkgutil
from importlib import import_module
from pathlib import Path

from relation_det.data import readers
from relation_det.data.dataset import RelationDataset
from relation_det.data.readers.format import Format
from relation_det.data.source import Source
from relation_det.utils.errors import InputError


def find_formats() -> list[Format]:
    modules = pkgutil.iter_modules(readers.__path__, f"{readers.__name__}.")
    return [m.FORMAT for m in (import_module(one.name) for one in modules) if hasattr(m, "FORMAT")]


FORMATS = find_formats()
ANNOTATION_SUFFIXES = {suffix for format in FORMATS for suffix in format.suffixes}


def read_annotation_file(path: Path, skip_dangling: bool = False) -> RelationDataset:
    """With `skip_dangling`, a scene graph's dangling ids are problems, not an error."""
    source = Source(path, skip_dangling)
    if b'"gtboxes"' in source.start:  # one object a line, which would pass for broken JSON
        raise _unread(path, "the ODGT format")
    for format in FORMATS:
        if format.recognises(source):
            return format.read(source)
    if source.is_empty:
        raise InputError(f"{path} lists no images. Export or download it again.")
    if source.holds_predictions:
        raise InputError(f"{path} holds predictions. Give a file of annotations.")
    if source.holds_detections:
        raise InputError(f"{path} holds a detector's results, which go with predict --boxes.")
    raise _unread(path, "no annotation format that we know")


def _unread(path: Path, what: str) -> InputError:
    return InputError(f"{path} is in {what}.\nWe read: {'; '.join(f.title for f in FORMATS)}.")
