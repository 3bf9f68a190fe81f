"""What is wrong with a dataset: its pictures, boxes and relations."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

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
        problems += _graph_problems(record)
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
            yield Problem("size disagrees", disagreement, fatal=True)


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
    frames = Counter((r["video_id"], r["frame_id"]) for r in records if "video_id" in r)
    for (video, frame), count in frames.items():
        if count > 1:
            yield Problem("repeated frame", f"{count} images are frame {frame} of video {video}.")
    for path, count in Counter(r["file_name"] for r in records if "video_file" not in r).items():
        if count > 1:
            yield Problem("repeated picture", f"{path} is listed {count} times.")


def _graph_problems(record: Record) -> Iterator[Problem]:
    def problem(kind: str, detail: str) -> Problem:
        name = record["file_name"].rpartition(os.sep)[2]
        return Problem(kind, f"image {record['image_id']} ({name}): {detail}")

    width, height, relations = record["width"], record["height"], record["relations"]
    for box in record["annotations"]:
        x1, y1, x2, y2 = box["bbox"]
        if x2 <= x1 or y2 <= y1:
            yield problem("empty box", f"the box {_corners(box)} has no area.")
        elif width and (x1 < -_MARGIN or y1 < -_MARGIN or max(x2 - width, y2 - height) > _MARGIN):
            yield problem(
                "box outside the picture", f"the box {_corners(box)} leaves {width}x{height}."
            )
    if repeats := len(relations) - len(set(relations)):
        yield problem("repeated relation", f"exact repeats: {repeats}.")
    if loops := sum(s == o for s, _, o in relations):
        yield problem("box related to itself", f"relations whose subject is their object: {loops}.")


def _corners(box: dict) -> str:
    return "from ({:g}, {:g}) to ({:g}, {:g})".format(*box["bbox"])
