"""Boxes that a user already has, for pictures and videos that are named apart from them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.readers import yolo
from relation_det.data.readers.common import annotation, blame, numbered, numbers_in, read_lines
from relation_det.data.source import Source
from relation_det.metrics.schema import Box, Id, Score
from relation_det.utils.errors import InputError
from relation_det.utils.files import AnyPath, user_path
from relation_det.utils.json_text import JsonText


@dataclass(eq=False)
class BoxEntry:
    """The boxes of one picture or frame, as a record's `annotations`."""

    annotations: list[dict[str, Any]]
    name: str | None = None  # of its picture or video, with any folders and suffix
    image_id: int | None = None
    frame: int | None = None  # from 1
    are_fractions: bool = False
    record: Record | None = None


@dataclass
class BoxFile:
    source: str
    entries: list[BoxEntry]
    class_names: list[str]
    dataset: RelationDataset | None = None


def read_box_file(
    source: AnyPath, names: Sequence[str] | None = None, ids: Sequence[int] | None = None
) -> BoxFile:
    """Any annotation file, a YOLO folder, COCO's results or MOT's rows.

    `names` are for a file that only numbers its classes: by `ids`, or else from 0.
    """
    path, known = (
        user_path(source),
        dict(zip(ids or range(len(names or ())), names or (), strict=True)),
    )
    if path.is_dir():
        return _from_yolo(path, (names if not ids else None) or yolo.find_names(path) or names)
    if path.suffix.lower() in (".txt", ".csv") and path.is_file():
        return _from_mot(path, names)
    if path.suffix.lower() == ".json" and (
        (file := Source(path)).holds_detections or file.is_empty
    ):
        return _from_results(file.text, known)
    dataset = load_dataset(source)
    entries = [
        BoxEntry(
            record["annotations"],
            record.get("video_file", record["file_name"]),
            record["image_id"],
            record["frame_id"] if "video_file" in record else None,
            record=record,
        )
        for record in dataset.records
    ]
    return BoxFile(str(source), entries, dataset.thing_classes, dataset)


def _needs_names(source: object, what: str) -> InputError:
    return InputError(f"{source}: {what}. Name the classes, in order, with --classes.")


def _from_yolo(folder: Path, names: Sequence[str] | None) -> BoxFile:
    if not yolo.label_files(folder):
        raise InputError(
            f"{folder}: holds no YOLO labels. Give their folder, or an annotation file."
        )
    if not names:
        raise _needs_names(folder, "has no classes.txt or data.yaml")
    entries = []
    for file, boxes in yolo.read_labels(folder, names).items():
        entries.append(BoxEntry(boxes, file.as_posix(), are_fractions=True))
        if frame := re.fullmatch(r"(.+)_(\d+)", file.stem):  # as Ultralytics names a video's
            video = file.with_name(f"{frame[1]}.txt").as_posix()
            entries.append(BoxEntry(boxes, video, frame=int(frame[2]), are_fractions=True))
    return BoxFile(str(folder), entries, list(names))


class _Result(msgspec.Struct):
    bbox: Box
    image_id: Id | str | None = None
    file_name: str | None = None
    category_id: Id | None = None
    category_name: str | None = None
    score: Score = 1.0
    frame_id: int | None = None
    track_id: Id | None = None


def _from_results(text: JsonText, known: dict[int, str]) -> BoxFile:
    position = {name: at for at, name in enumerate(dict.fromkeys(known.values()))}
    entries: dict[tuple, BoxEntry] = {}
    for number, row in enumerate(text.decode(list[_Result])):
        name = row.category_name or known.get(-1 if row.category_id is None else row.category_id)
        if name is None:
            cause = f"row [{number}] has no category_name, and no name is known for its category_id"
            raise _needs_names(text.name, cause)
        x, y, width, height = row.bbox
        box = annotation(position.setdefault(name, len(position)), [x, y, x + width, y + height])
        box |= {"score": row.score} | ({} if row.track_id is None else {"track_id": row.track_id})
        is_number = str(row.image_id).isdecimal()
        picture = row.file_name or (None if is_number else row.image_id)
        key: Any = picture, int(row.image_id or 0) if is_number else None, row.frame_id
        entries.setdefault(key, BoxEntry([], *key)).annotations.append(box)
    return BoxFile(text.name, list(entries.values()), list(position))


def _from_mot(path: Path, names: Sequence[str] | None) -> BoxFile:
    """A row is `frame, id, x, y, width, height`, perhaps with a score and a class from 1."""
    if not names:
        raise _needs_names(path, "MOT's rows have no class names")
    frames = defaultdict(list)
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip('",; ') or (number == 1 and "frame" in line.lower()):
            continue
        with blame(path, f"row {number}, which should be frame, id, x, y, width, height"):
            frame, track, x, y, width, height, *rest = numbers_in(line)
            label = rest[1] if len(rest) > 1 and rest[1] != -1 else 1 if len(names) == 1 else -1
            box = annotation(
                numbered(range(len(names)), label, "its class", 1), [x, y, x + width, y + height]
            )
            box |= {"score": rest[0]} if rest and rest[0] != -1 else {}
            frames[int(frame)].append(box | ({"track_id": track} if track >= 0 else {}))
    entries = [BoxEntry(boxes, frame=frame) for frame, boxes in frames.items()]
    return BoxFile(str(path), entries, list(names))


def path_parts(name: str) -> tuple[str, ...]:
    """The stem first, then the folders from the nearest; without those that YOLO's layout adds."""
    path = PurePosixPath(name.replace("\\", "/").casefold())
    stem = path.stem if 1 < len(path.suffix) <= 5 and not path.suffix[1:].isdigit() else path.name
    return stem, *(part for part in reversed(path.parts[:-1]) if part not in ("images", "labels"))
