"""Datasets by name or by path, here and in Detectron2's catalogs."""

import difflib
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path

from relation_det.data.builtin import BUILTIN, datasets_root
from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.formats import read_annotation_file
from relation_det.data.problems import require_readable
from relation_det.data.readers import yolo
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.utils.memory import collector_paused

logger = logging.getLogger(__name__)
_registered_files: dict[str, Path] = {}


def load_dataset(name_or_path: str | PathLike[str]) -> RelationDataset:
    """A built-in or registered dataset, or an annotation file in any format that we read.

    The result is cached and shared: copy a record before changing it.
    """
    name = os.fspath(name_or_path)
    if _is_in_users_catalog(name):
        from relation_det.data.detectron2_catalog import read_registered

        return read_registered(name)
    if path := annotation_file(name):
        status = path.stat()
        load = _load_file.__wrapped__ if path.is_dir() else _load_file  # its time tells nothing
        return load(path, (status.st_mtime_ns, status.st_size))
    return _load_builtin(name, datasets_root())


def annotation_file(name: str) -> Path | None:
    """The file that a name or path stands for; None for a built-in name."""
    if name in BUILTIN and name not in _registered_files:
        return None
    path = _registered_files.get(name) or user_path(name).absolute()
    if path.is_file() or (path.is_dir() and yolo.find_names(path) and yolo.label_files(path)):
        return path
    if path.is_dir():
        inside = sorted(path.glob("*.json"))
        example = f", such as {inside[0]}" if inside else ""
        raise InputError(f"{name} is a folder. Give an annotation file{example}.")
    if name in _registered_files or path.suffix or os.sep in name:
        raise InputError(f"{path}: no such file. Check the path.")
    close = difflib.get_close_matches(name.lower(), [*BUILTIN, *_registered_files], n=1)
    fix = f"Did you mean {close[0]}?" if close else f"The built-in names: {', '.join(BUILTIN)}."
    raise InputError(f"{name} is neither a dataset's name nor a file. {fix}")


def register_relation_dataset(name: str, file: str | PathLike[str]) -> None:
    """Puts an annotation file in Detectron2's catalogs. It is read when first used."""
    from detectron2.data import DatasetCatalog

    path = user_path(file).absolute()
    if name in DatasetCatalog or name in BUILTIN:
        if name in DatasetCatalog and _registered_files.get(name) == path:
            return
        raise InputError(f"a dataset called {name} is already registered. Choose another name.")
    _registered_files[name] = path
    _register(name)


def register_builtin_datasets() -> None:
    """Puts the benchmarks in Detectron2's catalogs, reading nothing. Taken names are left alone."""
    register_files(BUILTIN)


def register_files(names: Iterable[str]) -> None:
    """Lets Detectron2's loaders take annotation files' paths as names. Reads nothing."""
    from detectron2.data import DatasetCatalog

    for name in names:
        if name not in DatasetCatalog:
            _register(name)


def _register(name: str) -> None:
    from detectron2.data import DatasetCatalog, MetadataCatalog

    DatasetCatalog.register(name, partial(_records_for_detectron2, name))
    MetadataCatalog.get(name).set(evaluator_type="relation")


def _records_for_detectron2(name: str) -> list[Record]:
    """Copies of the records. As with COCO's files, the class names reach the metadata now."""
    from detectron2.data import MetadataCatalog
    from detectron2.structures import BoxMode

    dataset = load_dataset(name)
    described = {field.name for field in fields(dataset)} - {"records", "problems", "has_own_ids"}
    vars(MetadataCatalog.get(name)).update({key: getattr(dataset, key) for key in described})
    mode = BoxMode.XYXY_ABS
    with collector_paused():
        return [
            record
            | {
                "annotations": [
                    box | {"bbox": list(box["bbox"]), "bbox_mode": mode}
                    for box in record["annotations"]
                ],
                "relations": list(record["relations"]),
            }
            for record in dataset.records
        ]


def _is_in_users_catalog(name: str) -> bool:
    # Nothing can be in Detectron2's catalog unless it was imported, which takes seconds.
    catalogs = sys.modules.get("detectron2.data.catalog")
    if catalogs is None or name not in catalogs.DatasetCatalog:
        return False
    return getattr(catalogs.DatasetCatalog[name], "func", None) is not _records_for_detectron2


@lru_cache(maxsize=8)
def _load_file(path: Path, version: tuple[int, int]) -> RelationDataset:
    with collector_paused():
        return _announce(read_annotation_file(path), str(path))


@lru_cache(maxsize=8)
def _load_builtin(name: str, root: Path) -> RelationDataset:
    with collector_paused():
        return _announce(replace(BUILTIN[name](root), is_benchmark=True), name)


def _announce(dataset: RelationDataset, name: str) -> RelationDataset:
    require_readable(dataset, name)
    if dataset.problems:
        kinds = Counter(problem.kind for problem in dataset.problems)
        summary = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
        logger.warning("%s: %s. `relation-det inspect` gives the details.", name, summary)
    return dataset
