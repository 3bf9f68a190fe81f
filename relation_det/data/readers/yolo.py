"""YOLO's folders: a text file for each picture, with a row for each box."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from relation_det.data.dataset import RelationDataset
from relation_det.data.pictures import PICTURE_SUFFIXES, size_if_readable
from relation_det.data.readers.common import annotation, blame, numbered, numbers_in, read_lines
from relation_det.data.readers.format import Format
from relation_det.utils.errors import InputError

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "data.yaml", "dataset.yaml")
_NOT_LABELS = {*_NAME_FILES, "train.txt", "val.txt", "valid.txt", "test.txt"}

type Boxes = list[dict[str, Any]]
"""A record's `annotations`, with corners as fractions of the picture."""


def label_files(folder: Path) -> list[Path]:
    root = folder / "labels" if (folder / "labels").is_dir() else folder
    return [
        file
        for file in sorted(root.rglob("*.[tT][xX][tT]"))
        if file.name.lower() not in _NOT_LABELS and not file.name.startswith((".", "README"))
    ]


def find_names(folder: Path) -> list[str] | None:
    """From a list of classes in the folder, in its labels/, or up to two folders above."""
    for place in folder, folder / "labels", *folder.absolute().parents[:2]:
        for file in filter(Path.is_file, (place / name for name in _NAME_FILES)):
            if file.suffix != ".yaml":
                return read_lines(file)
            import yaml

            try:
                names = yaml.safe_load(file.read_bytes())["names"]
                return [str(names[at]) for at in range(len(names))]
            except (yaml.YAMLError, LookupError, TypeError):
                raise InputError(f'{file}: "names" must list the classes, from 0.') from None
    return None


def read_labels(folder: Path, names: Sequence[str]) -> dict[Path, Boxes]:
    """A row is `class cx cy w h`, perhaps with a score and a track id; or a class and a polygon."""
    tables = {}
    for file in label_files(folder):
        with blame(file, "a row"):
            tables[file] = list(filter(None, map(numbers_in, read_lines(file))))
    sixth = [row[5] for rows in tables.values() for row in rows if len(row) == 6]
    # A tracker writes the id there when it is not asked for scores.
    sixth_is_id = all(value.is_integer() for value in sixth) and max(sixth, default=0) > 1
    labels: dict[Path, Boxes] = {}
    for file, rows in tables.items():
        labels[file] = []
        for number, row in enumerate(rows, 1):
            with blame(file, f"row {number}"):
                labels[file].append(_box(row, len(names), sixth_is_id))
    return labels


def _box(row: list[float], classes: int, sixth_is_id: bool) -> dict[str, Any]:
    if len(row) < 5:
        raise ValueError("a row needs a class, cx, cy, w and h")
    label, numbers = numbered(range(classes), row[0], "its class"), row[1:]
    if len(row) <= 6 or (len(row) == 7 and row[6].is_integer() and row[6] >= 1):
        x, y, width, height, *rest = numbers
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        more = dict(
            zip(["score", "track_id"][sixth_is_id and len(rest) == 1 :], rest, strict=False)
        )
    else:
        more = {"score": numbers.pop()} if len(numbers) % 2 else {}
        corners = [min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])]
    if not -1 <= min(corners) <= max(corners) <= 2:
        raise ValueError("YOLO's boxes are fractions of the picture, not pixels")
    if "track_id" in more:
        more["track_id"] = int(more["track_id"])
    return annotation(label, corners) | more


def in_pixels(boxes: Boxes, width: int, height: int) -> Boxes:
    sides = [width, height] * 2
    return [
        box | {"bbox": [round(at * side, 6) for at, side in zip(box["bbox"], sides, strict=True)]}
        for box in boxes
    ]


def read_yolo(folder: Path) -> RelationDataset:
    """The pictures in images/, or beside their labels. Classes keep their numbers as ids."""
    if (names := find_names(folder)) is None:
        raise InputError(f"{folder}: YOLO labels need their classes.txt or data.yaml beside them.")
    labels = {file.with_suffix(""): boxes for file, boxes in read_labels(folder, names).items()}
    apart = (folder / "labels").is_dir() and (folder / "images").is_dir()
    pictures, texts = (folder / "images", folder / "labels") if apart else (folder, folder)
    files = sorted(f for f in pictures.rglob("*") if f.suffix.lower() in PICTURE_SUFFIXES)
    records = []
    for image_id, file in enumerate(files, 1):
        width, height = size_if_readable(os.fspath(file))
        boxes = labels.get(texts / file.relative_to(pictures).with_suffix(""), [])
        record = {
            "file_name": os.fspath(file),
            "image_id": image_id,
            "width": width,
            "height": height,
        }
        records.append(record | {"annotations": in_pixels(boxes, width, height), "relations": []})
    return RelationDataset(records, names, [], list(range(len(names))), [])


FORMAT = Format(
    "YOLO", lambda source: source.path.is_dir(), lambda source: read_yolo(source.path), suffixes=()
)
