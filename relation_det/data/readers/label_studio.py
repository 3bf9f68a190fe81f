"""Label Studio's JSON export."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from relation_det.data.dataset import Problem, Record, RelationDataset
from relation_det.data.pictures import size_if_readable
from relation_det.data.readers.common import Box, annotation, blame, with_classes_by_name
from relation_det.data.readers.format import Format
from relation_det.data.readers.label_studio_pictures import find_pictures, picture_url
from relation_det.data.source import Source
from relation_det.metrics.schema import Coordinate, Id
from relation_det.utils.errors import InputError

_TASK_KEYS, _JSON_MIN_KEYS = {"data", "annotations"}, {"annotation_id", "annotator"}


class _Value(msgspec.Struct):
    """A rectangle is in percent of the upright picture, turned by degrees about its (x, y)."""

    x: Coordinate | None = None
    y: Coordinate | None = None
    width: Coordinate | None = None
    height: Coordinate | None = None
    rotation: Coordinate | None = None
    rectanglelabels: list[str] | None = None
    labels: list[str] | None = None


class _Result(msgspec.Struct):
    type: str = ""
    id: str | int | None = None
    value: _Value | None = None
    original_width: Coordinate | None = None
    original_height: Coordinate | None = None
    from_id: str | int | None = None
    to_id: str | int | None = None
    direction: Literal["right", "left", "bi"] = "right"
    labels: list[str] | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result]
    was_cancelled: bool | None = None
    ground_truth: bool | None = None
    updated_at: str | None = None


class _Task(msgspec.Struct):
    id: Id | None = None
    data: dict[str, Any] = {}
    annotations: list[_Annotation] = []


def read_label_studio(source: Source) -> RelationDataset:
    """An image's id is its task's. Classes are numbered from 1 in alphabetical order."""
    path, text = source.path, source.text
    if source.entry_keys and not source.entry_keys & _TASK_KEYS:
        raise InputError(f"{path} is JSON-MIN, which loses relations. Export as JSON.")
    tasks = [text.decode(_Task)] if source.keys else text.decode(list[_Task])
    problems: list[Problem] = []
    labelled = {}
    for position, task in enumerate(tasks, 1):
        task_id = position if task.id is None else task.id
        if task_id in labelled:
            raise InputError(f"{path}: task id {task_id} is used twice. Give each its own.")
        if chosen := _choose_annotation(task, task_id, problems):
            if any(result.type.lower().startswith("video") for result in chosen.result):
                raise InputError(
                    f"{path}: task {task_id}: video tasks are not read. Label frames as pictures."
                )
            with blame(path, f"task {task_id}"):
                labelled[task_id] = picture_url(task.data), chosen.result
    if not labelled:
        raise InputError(f"{path}: no task has an annotation. Submit some, and export again.")

    urls, all_results = zip(*labelled.values(), strict=True)
    files = find_pictures(path.parent, list(urls), list(map(_stated_size, all_results)))
    records = []
    for task_id, results, found in zip(labelled, all_results, files, strict=True):
        with blame(path, f"task {task_id}"):
            records.append(_record(task_id, found.file_name, results, problems))
        if found.why_missing:
            records[-1]["why_missing"] = f"task {task_id}: {found.why_missing}"
    return with_classes_by_name(records, problems=problems)


def _choose_annotation(task: _Task, task_id: int, problems: list[Problem]) -> _Annotation | None:
    """The one marked as ground truth, or else the latest."""
    submitted = [entry for entry in task.annotations if not entry.was_cancelled]
    if not submitted:
        problems.append(Problem("unlabelled task", f"task {task_id} is left out. Label it."))
        return None
    chosen = max(reversed(submitted), key=lambda a: (bool(a.ground_truth), a.updated_at or ""))
    if len(submitted) > 1 and not chosen.ground_truth:
        message = f"task {task_id}: the latest is used. Mark one as ground truth to choose."
        problems.append(Problem("several annotations", message, image_id=task_id))
    return chosen


def _stated_size(results: list[_Result]) -> tuple[int, int] | None:
    sizes = ((r.original_width, r.original_height) for r in results)
    return next(((round(w), round(h)) for w, h in sizes if w and h and min(w, h) > 1), None)


def _record(
    task_id: int, file_name: str, results: list[_Result], problems: list[Problem]
) -> Record:
    """A record, with names where the class positions will be."""

    def report(kind: str, detail: str, *ends: Any, predicate: str | None = None) -> None:
        """`ends` are the ids of regions, of which the rectangles are shown."""
        about = tuple(shown[end] for end in ends if end in shown)
        problems.append(
            Problem(kind, f"task {task_id}: {detail}", False, task_id, about, predicate)
        )

    width, height = _stated_size(results) or size_if_readable(file_name)
    boxes: list[dict[str, Any]] = []
    positions, shown = {}, dict[Any, tuple[str, Box]]()
    rectangles = list(_rectangles(results))
    regions = {result.id for result in results if result.original_width}
    for region_id in sorted(regions - {found[0] for found in rectangles}, key=str):
        report("not a rectangle", f"region {region_id} is left out. Draw a rectangle instead.")
    for region_id, value, names in rectangles:
        if not width:
            raise InputError(
                f"{file_name} is missing or unreadable, and task {task_id} does not give its size. "
                "Put the picture there."
            )
        corners = _enclosing_box(value, width, height)
        shown[region_id] = ", ".join(names) or "?", corners
        if not names:
            report("unlabelled box", f"region {region_id} is left out. Give it a label.", region_id)
            continue
        if len(names) > 1:
            report(
                "box with several labels", f'region {region_id} is read as "{names[0]}".', region_id
            )
        positions[region_id] = len(boxes)
        boxes.append(annotation(0, corners) | {"category_id": names[0]})

    relations = []
    for link in (result for result in results if result.from_id is not None):
        name = f"the relation from {link.from_id} to {link.to_id} is left out."
        ends = (link.from_id, link.to_id)[:: -1 if link.direction == "left" else 1]
        if link.from_id not in positions or link.to_id not in positions:
            report(
                "relation without two boxes",
                f"{name} Join two labelled rectangles.",
                *ends,
                predicate=", ".join(_names(link.labels)) or "?",
            )
        elif not (predicates := _names(link.labels)):
            report("unlabelled relation", f"{name} Give it a label.", *ends, predicate="?")
        else:
            a, b = positions[link.from_id], positions[link.to_id]
            pairs = {"right": [(a, b)], "left": [(b, a)], "bi": [(a, b), (b, a)]}[link.direction]
            relations += [(s, predicate, o) for s, o in pairs for predicate in predicates]
    return {
        "file_name": file_name,
        "image_id": task_id,
        "width": width,
        "height": height,
        "annotations": boxes,
        "relations": relations,
    }


def _rectangles(results: list[_Result]) -> Iterator[tuple[Any, _Value, list[str]]]:
    """Each rectangle's id, shape and labels. The labels may be another entry with the same id."""
    labels = {r.id: r.value.labels for r in results if r.type == "labels" and r.value}
    for result in results:
        if result.type.lower() in ("rectangle", "rectanglelabels"):
            value = result.value or _Value()
            yield result.id, value, _names(value.rectanglelabels or labels.get(result.id))


def _names(labels: list[str] | None) -> list[str]:
    return [name for label in labels or () if (name := " ".join(label.split()))]


def _enclosing_box(value: _Value, width: int, height: int) -> Box:
    """The upright box around a rectangle that may be turned, or drawn with a negative size."""
    if value.x is None or value.y is None or value.width is None or value.height is None:
        raise ValueError("a rectangle lacks x, y, width or height")
    angle = math.radians(value.rotation or 0)
    cos, sin = math.cos(angle), math.sin(angle)
    sides = [
        (u * width / 100, v * height / 100) for u in (0, value.width) for v in (0, value.height)
    ]
    # Rounding undoes the error that percentages give whole pixels.
    xs = [round(value.x * width / 100 + u * cos - v * sin, 6) for u, v in sides]
    ys = [round(value.y * height / 100 + u * sin + v * cos, 6) for u, v in sides]
    return min(xs), min(ys), max(xs), max(ys)


def _recognises(source: Source) -> bool:
    """A list of tasks, or one."""
    if "hoi_annotation" in source.entry_keys or source.is_coco:
        return False
    return "annotations" in source.keys or bool(source.entry_keys & (_TASK_KEYS | _JSON_MIN_KEYS))


FORMAT = Format("Label Studio's JSON", _recognises, read_label_studio)
