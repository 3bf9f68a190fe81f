"""VG150 (Xu et al., 2017) in HDF5, split and scaled as Scene-Graph-Benchmark does."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from relation_det.data.dataset import XYXY_ABS, Problem, Record, RelationDataset, TripletClass
from relation_det.data.readers.common import blame
from relation_det.data.readers.format import Format, Layout, one_split
from relation_det.data.readers.hdf5 import SIGNATURE, read_tables
from relation_det.data.readers.visual_genome import (
    IMAGE_DATA,
    Picture,
    empty_record,
    picture_folders,
)
from relation_det.data.source import Source
from relation_det.metrics.arrays import Array, Index, ranges
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import read_json

LAYOUT = Layout(
    ("vg", "vg150", "VG150", "visual_genome"),
    (
        "VG-SGG-with-attri.h5  VG-SGG-dicts-with-attri.json",
        "image_data.json  zeroshot_triplet.pytorch",
        "VG_100K/",
    ),
)
TABLE_FILES = "VG-SGG-with-attri.h5", "VG-SGG.h5"
NAME_FILES = "VG-SGG-dicts-with-attri.json", "VG-SGG-dicts.json"
ZERO_SHOT_FILES = "zeroshot_triplet.pytorch", "zeroshot_triplet.json", "zeroshot_triplets.json"
CORRUPT_IMAGES = {1592, 1722, 4616, 4617}
VALIDATION_IMAGES = 5000
LONG_SIDE = 1024
_TRAINING, _TEST = 0, 2
# Each table's width, by what its rows stand for.
_COLUMNS = {
    "images": {"split": 1}
    | {f"img_to_{end}_{what}": 1 for end in ("first", "last") for what in ("box", "rel")},
    "boxes": {"boxes_1024": 4, "labels": 1},
    "relations": {"relationships": 2, "predicates": 1},
}


class _Names(msgspec.Struct):
    label_to_idx: dict[str, int]
    predicate_to_idx: dict[str, int]


class _File:
    def __init__(self, path: Path):
        self.path, self.tables = path, read_tables(path, _COLUMNS)
        names = read_json(self._beside(*NAME_FILES), _Names)
        self.things, self.predicates = (
            {id: name for name, id in sorted(table.items(), key=lambda item: item[1]) if id > 0}
            for table in (names.label_to_idx, names.predicate_to_idx)
        )
        listed = read_json(self._beside(IMAGE_DATA), list[Picture])
        self.pictures = [one for one in listed if one.image_id not in CORRUPT_IMAGES]
        if len(self.pictures) != len(self.tables["split"]):
            raise InputError(
                f"{path} has {len(self.tables['split']):,} images, but {IMAGE_DATA} has "
                f"{len(self.pictures):,} besides the corrupt ones. They go by position, so use "
                "the files as they were published."
            )

    def _beside(self, *names: str) -> Path:
        if found := next(filter(Path.is_file, map(self.path.with_name, names)), None):
            return found
        raise InputError(f"{self.path} needs {names[0]} beside it.")

    def images(self, part: int) -> Array:
        """Those with boxes and relations."""
        firsts = self.tables["img_to_first_box"], self.tables["img_to_first_rel"]
        return np.flatnonzero((self.tables["split"] == part) & (np.minimum(*firsts) >= 0))

    def dataset(self, images: Array, mark_unseen: bool) -> RelationDataset:
        dataset = RelationDataset(
            list(self._records(images)),
            list(self.things.values()),
            list(self.predicates.values()),
            list(self.things),
            list(self.predicates),
            protocol="vg",
            is_benchmark=True,
        )
        if mark_unseen:
            self._add_zero_shot_types(dataset)
        return dataset

    def _records(self, images: Array) -> Iterator[Record]:
        pictures = [self.pictures[at] for at in images.tolist()]
        (boxes, box_counts), (relations, counts) = (
            self._rows(images, "box", "labels"),
            self._rows(images, "rel", "predicates"),
        )
        sizes = np.array([(one.width, one.height) for one in pictures], float).reshape(-1, 2)
        corners = _corners(self.tables["boxes_1024"][boxes], sizes.repeat(box_counts, axis=0))
        classes = self._positions(self.tables["labels"][boxes], self.things, "labels")
        first_box = self.tables["img_to_first_box"][images].repeat(counts)
        ends = self.tables["relationships"][relations] - first_box[:, None]
        is_foreign = ((ends < 0) | (ends >= box_counts.repeat(counts)[:, None])).any(axis=1)
        for row in relations[is_foreign][:1]:
            raise self._fault(f"relationships[{row}] has a box of another image")
        ids = self.tables["predicates"][relations]
        predicates = self._positions(ids, self.predicates, "predicates")

        annotations = (
            {"bbox": box, "bbox_mode": XYXY_ABS, "category_id": category}
            for box, category in zip(corners.tolist(), classes, strict=True)
        )
        triplets = zip(ends[:, 0].tolist(), predicates, ends[:, 1].tolist(), strict=True)
        folders = picture_folders(self.path.parent)
        for picture, *own in zip(pictures, box_counts.tolist(), counts.tolist(), strict=True):
            yield empty_record(picture, folders) | {
                "annotations": list(islice(annotations, own[0])),
                "relations": list(islice(triplets, own[1])),
            }

    def _rows(self, images: Array, what: str, table: str) -> tuple[Array, Array]:
        """These images' rows in a table, and how many each has."""
        first, last = (self.tables[f"img_to_{end}_{what}"][images] for end in ("first", "last"))
        counts, total = last + 1 - first, len(self.tables[table])
        if (counts < 0).any() or (last >= total).any() or counts.sum() > total:
            raise self._fault(f"img_to_first_{what} and img_to_last_{what} do not fit {table}")
        return ranges(first, counts), counts

    def _positions(self, ids: Array, names: dict[int, str], table: str) -> list[int]:
        found = Index(np.array(list(names), np.int64))(ids)
        for id in ids[found < 0][:1]:
            raise self._fault(f"{table} has the class {id}, which the dictionary lacks")
        return found.tolist()

    def _fault(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}. Download its files again.")

    def _add_zero_shot_types(self, dataset: RelationDataset) -> None:
        """They are a published list. One worked out from the training split may differ from it."""
        file = next(filter(Path.is_file, map(self.path.with_name, ZERO_SHOT_FILES)), None)
        if file is None:
            message = f"Zero-shot recall needs {ZERO_SHOT_FILES[0]} beside {self.path}."
            dataset.problems.append(Problem(f"no {ZERO_SHOT_FILES[0]}", message))
            return
        thing_at, predicate_at = (
            {id: at for at, id in enumerate(table)} for table in (self.things, self.predicates)
        )
        with blame(file, "a row of subject, object and predicate"):
            dataset.triplet_classes = [
                TripletClass(thing_at[s], predicate_at[p], thing_at[o], unseen=True)
                for s, o, p in (read_json(file) if file.suffix == ".json" else _read_tensor(file))
            ]


def _corners(centred: Array, sizes: Array) -> Array:
    """From centre, width and height at a long side of 1024. The corners there are inclusive."""
    low = np.trunc(centred[:, :2] - centred[:, 2:] / 2)
    scaled = np.hstack([low, low + centred[:, 2:]]) / LONG_SIDE * sizes.max(axis=1, keepdims=True)
    return scaled.clip(0, np.tile(sizes - 1, 2)) + np.array([0, 0, 1, 1])


def _read_tensor(path: Path) -> Any:
    import torch

    try:
        tensor = torch.load(path, "cpu", weights_only=True)
        if tensor.numel() <= path.stat().st_size:  # a view can repeat one number without end
            return tensor.tolist()
    except Exception:  # PyTorch has no one type for a damaged file.
        pass
    raise InputError(f"{path} is damaged, or holds no plain tensor. Download it again.")


def _builtin(root: Path, split: str) -> RelationDataset:
    file = _File(LAYOUT.find(root, *TABLE_FILES))
    validation, training = np.split(file.images(_TRAINING), [VALIDATION_IMAGES])
    images = {"train": training, "val": validation, "test": file.images(_TEST)}[split]
    if not len(images):
        raise InputError(
            f"{file.path} has no images for vg150_{split}: the first {VALIDATION_IMAGES:,} of its "
            "training part are for validation. Use the whole published file."
        )
    return file.dataset(images, mark_unseen=split != "train")


def _read(source: Source) -> RelationDataset:
    file = _File(source.path)
    training, test = file.images(_TRAINING), file.images(_TEST)
    if not len(test):
        return file.dataset(training, mark_unseen=False)
    return one_split(file.path, file.dataset(test, True), len(training) > 0, "vg150_train")


FORMAT = Format(
    "VG150's HDF5",
    lambda source: source.start.startswith(SIGNATURE),
    _read,
    suffixes=(".h5", ".hdf5"),
    names={f"vg150_{split}": partial(_builtin, split=split) for split in ("train", "val", "test")},
    layout=LAYOUT,
)
