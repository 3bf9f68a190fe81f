"""What is wrong with a dataset: its pictures, boxes and relations."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from relation_det.data.dataset import Problem, Record, RelationDataset
from relation_det.data.pictures import (
    picture_size,
    read_pixels,
    size_disagreement,
    source_file,
    why_missing,
)
from relation_det.metrics.box_conventions import even_sample, wrong_convention
from relation_det.utils.errors import InputError

Depth = Literal["quick", "headers", "pixels"]
QUICK_HEADERS = 5000
_MARGIN = 1.0  # Pixels. Annotation tools round, and differ by one in where they start counting.


def find_problems(dataset: RelationDataset, depth: Depth = "headers") -> list[Problem]:
    """All problems, the fatal ones first.

    Every depth checks that each picture exists. "headers" also compares each one's size with its
    record's; "quick" does so for an even sample of a large dataset; "pixels" decodes each picture,
    which finds files that are cut off.
    """
    problems = [*dataset.problems, *_picture_problems(dataset.records, depth)]
    problems += [*_reading_problems(dataset), *_dataset_problems(dataset)]
    for record in dataset.records:
        problems += _graph_problems(record, dataset)
    return sorted(problems, key=lambda problem: not problem.fatal)


def require_readable(dataset: RelationDataset, name: str) -> None:
    """Raises `InputError` for a dataset that no command could use rightly."""
    _refuse(_reading_problems(dataset, sizes_are_sure=False), name)


def require_trainable(dataset: RelationDataset, name: str) -> None:
    """Raises `InputError` for what would otherwise stop or spoil a training run hours later."""
    _refuse([*dataset.problems, *_dataset_problems(dataset)], name)
    require_pictures(dataset, name)


def require_pictures(dataset: RelationDataset, name: str) -> None:
    """The quick check of a test set: its pictures must be there, and of the right size."""
    _refuse([*_picture_problems(dataset.records, "quick"), *_reading_problems(dataset)], name)


def _refuse(problems: Iterable[Problem], name: str) -> None:
    if fatal := [problem for problem in problems if problem.fatal]:
        more = f"\n`relation-det inspect` lists {len(fatal) - 1:,} more." if fatal[1:] else ""
        raise InputError(f"{name}: {fatal[0].message}{more}")


def _picture_problems(records: list[Record], depth: Depth) -> Iterator[Problem]:
    video_sizes = cache(_video_sizes)
    step = len(records) // QUICK_HEADERS + 1 if depth == "quick" else 1
    for position, record in enumerate(records):
        path = source_file(record)
        if not os.path.isfile(path):  # noqa: PTH113 (a Path costs more than the check)
            yield Problem("missing file", why_missing(record), fatal=True)
            continue
        if position % step:
            continue
        try:
            if depth == "pixels":
                size = read_pixels(record).shape[1::-1]
            elif "video_file" in record:
                shown, stored = video_sizes(path)
                size = stored if stored == (record["width"], record["height"]) else shown
            else:
                size = picture_size(path, record.get("apply_exif", True))
        except InputError as error:
            yield Problem("unreadable file", str(error), fatal=True)
            continue
        if disagreement := size_disagreement(record, *size):
            yield Problem("size disagrees", disagreement, True, record["image_id"])


def _video_sizes(path: str) -> tuple[tuple[int, int], tuple[int, int]]:
    from relation_det.data.video import frame_sizes

    return frame_sizes(path)


def _reading_problems(dataset: RelationDataset, sizes_are_sure: bool = True) -> Iterator[Problem]:
    if not dataset.records and dataset.problems:
        yield Problem("no images", f"Every image is left out: {dataset.problems[0].message}", True)
    rows = [
        (*box["bbox"], min(record["width"], 2**31), min(record["height"], 2**31))
        for record in dataset.records[even_sample(10 * len(dataset.records))]
        for box in record["annotations"]
    ]
    table = np.array(rows, float).reshape(-1, 6)
    if problem := wrong_convention(table[:, :4], table[:, 4:], sizes_are_sure):
        yield Problem("boxes in another convention", problem, fatal=True)


def _dataset_problems(dataset: RelationDataset) -> Iterator[Problem]:
    records = dataset.records
    if not any(record["relations"] for record in records):
        yield Problem("no relations", "No image has a relation. Label some.", fatal=True)
    for names in dataset.thing_classes, dataset.predicate_classes:
        for name, count in Counter(name.strip().casefold() for name in names).items():
            if count > 1:
                message = f'{count} classes are called "{name}". Merge or rename them.'
                yield Problem("repeated class name", message)
    frames = [record for record in records if "video_id" in record]
    for (video, frame), count, image in _repeats(frames, "video_id", "frame_id"):
        message = f"{count} images are frame {frame} of video {video}."
        yield Problem("repeated frame", message, image_id=image)
    for path, count, image in _repeats([r for r in records if "video_file" not in r], "file_name"):
        yield Problem("repeated picture", f"{path} is listed {count} times.", image_id=image)


def _repeats(records: list[Record], *fields: str) -> Iterator[tuple[Any, int, int]]:
    """The values that several records share, how many do, and the id of the last."""
    keys = list(map(itemgetter(*fields), records))
    last = dict(zip(keys, records, strict=True))
    return ((key, n, last[key]["image_id"]) for key, n in Counter(keys).items() if n > 1)


def _graph_problems(record: Record, dataset: RelationDataset) -> Iterator[Problem]:
    def problem(kind: str, detail: str, *ends: dict, predicate: str | None = None) -> Problem:
        boxes = tuple((dataset.thing_classes[end["category_id"]], end["bbox"]) for end in ends)
        if predicate is not None:
            detail = f"<{boxes[0][0]}, {predicate}, {boxes[1][0]}> {detail}"
        message = (
            f"image {record['image_id']} ({record['file_name'].rpartition(os.sep)[2]}): {detail}"
        )
        return Problem(kind, message, False, record["image_id"], boxes, predicate)

    width, height, annotations = record["width"], record["height"], record["annotations"]
    for box in annotations:
        x1, y1, x2, y2 = box["bbox"]
        if x2 <= x1 or y2 <= y1:
            yield problem("empty box", f"the box {_corners(box)} has no area.", box)
        elif width and (x1 < -_MARGIN or y1 < -_MARGIN or max(x2 - width, y2 - height) > _MARGIN):
            detail = f"the box {_corners(box)} leaves {width}x{height}."
            yield problem("box outside the picture", detail, box)
    repeats: Counter[tuple[int, int, int]] = Counter(record["relations"])
    for (subject, predicate, object_), count in repeats.items():
        if count > 1 or subject == object_:
            ends, name = (
                (annotations[subject], annotations[object_]),
                dataset.predicate_classes[predicate],
            )
            if count > 1:
                yield problem(
                    "repeated relation", f"is labelled {count} times.", *ends, predicate=name
                )
            if subject == object_:
                yield problem(
                    "box related to itself", "has one box at both ends.", *ends, predicate=name
                )


def _corners(box: dict) -> str:
    return "from ({:g}, {:g}) to ({:g}, {:g})".format(*box["bbox"])
