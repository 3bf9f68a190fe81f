"""Finding each input's boxes in a file of boxes."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from relation_det.data.box_files import BoxEntry, BoxFile, path_parts, read_box_file
from relation_det.data.readers.yolo import in_pixels
from relation_det.inference.inputs import Frame, Inputs
from relation_det.metrics.box_conventions import wrong_convention
from relation_det.structures import Detections, require_few_enough
from relation_det.utils.errors import InputError
from relation_det.utils.files import AnyPath, user_path


class BoxFinder:
    """Matches pictures by file name, whatever its suffix, or else by image id.

    Where several have one name, the one that shares most folders with the picture is taken.
    """

    def __init__(self, file: BoxFile) -> None:
        self.file = file
        self._by_stem: dict[str, list[tuple[tuple[str, ...], BoxEntry]]] = defaultdict(list)
        for entry in file.entries:
            parts = path_parts(entry.name) if entry.name else ("",)
            self._by_stem[parts[0]].append((parts, entry))
        self._by_id = {
            entry.image_id: entry for entry in file.entries if entry.image_id is not None
        }
        self._by_record = {id(entry.record): entry for entry in file.entries if entry.record}

    def _named(self, name: str, is_video: bool) -> list[BoxEntry]:
        parts = path_parts(os.path.abspath(name))  # noqa: PTH100
        found = [
            (p, e) for p, e in self._by_stem.get(parts[0], ()) if (e.frame is not None) == is_video
        ]
        shared = {other: len(os.path.commonprefix([parts, other])) for other, _ in found}  # noqa: RUF071
        best = [other for other, length in shared.items() if length == max(shared.values())]
        if len(best) > 1:
            first, second = (next(e.name for p, e in found if p == one) for one in best[:2])
            raise InputError(f"{self.file.source}: {name} could be {first} or {second}.")
        return [entry for other, entry in found if other in best]

    def of_photo(self, name: str, record: dict | None = None) -> BoxEntry | None:
        if record and (entry := self._by_record.get(id(record))):
            return entry
        if record and "video_file" in record:
            named = [self.of_video(record["video_file"]).get(record["frame_id"])]
        else:
            named = [*self._named(name, is_video=False)]
        if len(named) > 1:  # a.jpg and a.png
            named = [e for e in named if e and Path(e.name or "").name == Path(name).name] or named
        if named and named[0]:
            return named[0]
        stem = path_parts(name)[0]
        number = record["image_id"] if record else int(stem) if stem.isdecimal() else -1
        entry = self._by_id.get(number)
        return entry if entry and not entry.name else None

    def of_video(self, name: str, is_only: bool = False) -> dict[int, BoxEntry]:
        """By frame number. Rows that name no video belong to the only one."""
        found = self._named(name, is_video=True)
        if not found and is_only:
            found = [entry for _, entry in self._by_stem.get("", ())]
        shift = any(entry.frame == 0 for entry in found)  # a file that counts from 0
        return {entry.frame + shift: entry for entry in found if entry.frame is not None}


def with_boxes(inputs: Inputs, source: AnyPath, names: Sequence[str] | None = None) -> Inputs:
    """The same inputs, whose frames now come with their `detections`.

    Photos that an annotation file lists take its ids, as if it were the input.
    """
    if inputs.is_live:
        raise InputError("live video has no boxes in a file. Give a detector instead.")
    dataset = inputs.dataset
    known = (dataset.thing_classes, dataset.thing_ids) if dataset and not names else (names,)
    finder = BoxFinder(file := read_box_file(source, *known))
    only_video = sum(clip.is_video and not clip.records for clip in inputs.clips) == 1
    clips, without = [], []
    for clip in inputs.clips:
        if clip.is_video and not clip.records:
            entries: dict = finder.of_video(str(clip.path), only_video)
            clip = replace(clip, frames=_labelled_frames(list(entries)))
        else:
            records: list = clip.records or [None]
            found = [finder.of_photo(r["file_name"] if r else str(clip.path), r) for r in records]
            keys = [record["image_id"] if record else None for record in records]
            entries = {key: entry for key, entry in zip(keys, found, strict=True) if entry}
        for entry in entries.values():
            require_few_enough(len(entry.annotations), f"{source}: {clip.name}")
        clips.append(replace(clip, boxes=_ClipBoxes(file, entries)))
        without += [] if entries else [clip.name]
    if file.entries and len(without) == len(clips):
        raise InputError(
            f"{source}: has boxes for none of the inputs, such as {without[0]}. Pictures are found "
            "by file name or image id, and a video's frames by their numbers."
        )
    note = f"{len(without)} inputs have no boxes in {user_path(source).name}, such as "
    notes = [*inputs.notes, *([note + without[0]] if without else [])]
    inputs = inputs._replace(clips=clips, notes=notes, class_names=file.class_names)
    _require_pixels(inputs, file)
    if dataset or not file.dataset or any(clip.is_video for clip in clips):
        return inputs
    return _under_the_files_ids(inputs, file)


def _labelled_frames(numbers: list[int]) -> range | None:
    """Boxes for every tenth frame say nothing of the frames between."""
    step = math.gcd(*np.diff(sorted(numbers)).tolist())
    return range(min(numbers) % step or step, 2**63 - 1, step) if step > 1 else None


def _require_pixels(inputs: Inputs, file: BoxFile) -> None:
    """A dataset's boxes were checked as it was read. Other files give no sizes to check by."""
    if file.dataset or not file.entries or file.entries[0].are_fractions:
        return
    rows = [
        (*box["bbox"], *size)
        for clip in inputs.clips[:: len(inputs.clips) // 200 + 1]
        for size in [clip.size()]
        for entry in clip.boxes.entries.values()
        for box in entry.annotations
    ]
    table = np.array(rows, float).reshape(-1, 6)
    if problem := wrong_convention(table[:, :4], table[:, 4:], sizes_are_sure=True):
        raise InputError(f"{file.source}: {problem}")


def _under_the_files_ids(inputs: Inputs, file: BoxFile) -> Inputs:
    assert file.dataset
    free_ids = count(max(record["image_id"] for record in file.dataset.records) + 1)
    used = set()
    for clip in inputs.clips:
        entry = clip.boxes.entries.get(None)
        if entry in used:
            raise InputError(
                f"{file.source}: {entry.name} fits several photos, such as {clip.path}."
            )
        used |= {entry} if entry else set()
        unlisted = {"width": 0, "height": 0, "annotations": [], "relations": []}
        record = entry.record if entry else unlisted | {"image_id": next(free_ids)}
        record = {key: value for key, value in record.items() if key != "video_id"}
        clip.records = [record | {"file_name": str(clip.path)}]
        clip.boxes.entries = {record["image_id"]: entry} if entry else {}
    records = [clip.records[0] for clip in inputs.clips]
    dataset = replace(file.dataset, records=records)
    return inputs._replace(dataset=dataset, dataset_name=file.source, whole_dataset=file.dataset)


class _ClipBoxes:
    """Gives each frame of a clip its detections. `entries` are by image id or frame number."""

    def __init__(self, file: BoxFile, entries: dict[int | None, BoxEntry]) -> None:
        self.file, self.entries = file, entries

    def __call__(self, frame: Frame) -> Detections:
        entry = self.entries.get(frame.record["image_id"] if frame.record else frame.frame_id)
        boxes, (height, width) = entry.annotations if entry else [], frame.rgb.shape[:2]
        if entry and entry.are_fractions:
            boxes = in_pixels(boxes, width, height)
        stated = (
            (entry.record["width"], entry.record["height"]) if entry and entry.record else (0, 0)
        )
        if stated not in ((width, height), (0, 0)):
            raise InputError(
                f"{frame.file_name} is {width}x{height}, but its boxes in {self.file.source} "
                f"are for {stated[0]}x{stated[1]}. Use the picture that they were drawn on."
            )
        return Detections.of_annotations(
            boxes, self.file.class_names, f"{self.file.source}: {frame.file_name}"
        )
