"""What a user gives to predict, as clips of frames. A photo is a clip of one frame."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from relation_det.data.builtin import BUILTIN
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.formats import ANNOTATION_SUFFIXES
from relation_det.data.live import LiveSource, read_live
from relation_det.data.pictures import (
    PICTURE_SUFFIXES,
    picture_size,
    read_frame,
    read_picture,
    source_file,
)
from relation_det.data.video import VIDEO_SUFFIXES, VideoFrame, is_video, read_video, video_info
from relation_det.structures import Detections
from relation_det.utils.errors import InputError
from relation_det.utils.files import printable, relative_path, user_path
from relation_det.utils.output_folder import LEDGER, OutputFolder

type Source = str | os.PathLike
_MEDIA_SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES


class Frame(NamedTuple):
    rgb: np.ndarray
    file_name: str | None = None
    frame_id: int | None = None
    time: float | None = None
    record: Record | None = None
    detections: Detections | None = None


@dataclass(eq=False)
class Clip:
    """A photo, a video file, a live source, or the records of one picture or video of a dataset."""

    path: Path
    is_video: bool = False
    records: list[Record] = field(default_factory=list)
    # Its path below `common_folder`, or what to call a dataset's video.
    name: str = ""
    # With given boxes: what gives a frame its detections, and a video's frames that can have any.
    boxes: Any = None
    frames: range | None = None
    live: LiveSource | None = None

    @property
    def video_id(self) -> int | str:
        return self.records[0]["video_id"] if self.records else self.name

    def count_frames(self, fps: float | None) -> int:
        """How many frames `read` gives; for a video file, an estimate from its header."""
        if self.records or not self.is_video:
            return len(self.records) or 1
        try:
            info = video_info(self.path)
        except InputError:
            return 1
        return min(info.frames, int(np.ceil(info.seconds * fps))) if fps else info.frames

    def size(self) -> tuple[int, int]:
        """Width and height, or zeros."""
        if self.records:
            return self.records[0]["width"], self.records[0]["height"]
        try:
            return video_info(self.path)[:2] if self.is_video else picture_size(self.path)
        except InputError:
            return 0, 0

    def read(self, fps: float | None) -> Iterator[Frame | InputError]:
        """The frames, with an error in the place of whatever cannot be read."""
        for frame in self._read(fps):
            if self.boxes and isinstance(frame, Frame):
                try:
                    frame = frame._replace(detections=self.boxes(frame))
                except InputError as error:
                    frame = error
            yield frame

    def _read(self, fps: float | None) -> Iterator[Frame | InputError]:
        if self.live:
            for item in read_live(self.live, fps):
                yield item if isinstance(item, InputError) else _of_video(item, self.name)
            return
        name = printable(self.path)
        try:
            if self.records:
                yield from map(_read_record, self.records)
            elif self.is_video:
                for frame in read_video(self.path, fps, self.frames):
                    yield _of_video(frame, name)
            else:
                yield Frame(read_picture(self.path), name)
        except InputError as error:
            yield error


class Inputs(NamedTuple):
    clips: list[Clip]
    dataset: RelationDataset | None = None
    dataset_name: str = ""
    notes: Sequence[str] = ()
    # With given boxes: their classes, and the annotation file of which `dataset` may be a part.
    class_names: Sequence[str] | None = None
    whole_dataset: RelationDataset | None = None

    @property
    def is_live(self) -> bool:
        return self.clips[0].live is not None

    def files(self) -> Iterator[Path]:
        for clip in self.clips:
            yield clip.path
            yield from (Path(source_file(each)) for each in clip.records)


def find_inputs(sources: Sequence[Source | int]) -> Inputs:
    """Photos, videos and folders of them; or one annotation file, registered dataset, camera's
    number or stream's address."""
    if live := next(filter(None, map(LiveSource.of, sources)), None):
        if len(sources) > 1:
            raise InputError(f"{live.name} never ends, so it must be the only input.")
        return Inputs([Clip(Path(live.name), True, name=live.name, live=live)])
    paths = [user_path(os.fspath(source)) for source in sources]  # type: ignore[arg-type]
    if datasets := [path for path in paths if _is_dataset(path)]:
        if len(paths) > 1:
            raise InputError(
                f"{datasets[0]} numbers its own images, so it must be the only input. "
                "Predict the others in a run of their own."
            )
        return _dataset_inputs(datasets[0])._replace(dataset_name=str(datasets[0]))
    files: dict[Path, Path] = {}
    others: list[Path] = []
    for path in paths:
        if not path.exists():
            if re.search(":.*@|[?&].*=", str(path)):  # which may hold a password
                raise InputError("no such file. A stream's address needs its start, as in rtsp://")
            raise InputError(f"{path}: no such file, folder or dataset. Check the path.")
        found = [path]
        if path.is_dir():
            inside = list(_files_in(path))
            found = [file for file in inside if file.suffix.lower() in _MEDIA_SUFFIXES]
            others += [file for file in inside if file.suffix.lower() not in _MEDIA_SUFFIXES]
        if not found:
            raise InputError(f"{path} holds no photos or videos. Check the path.")
        for file in found:
            files.setdefault(_absolute(file), file)
    clips = [Clip(file, is_video(file)) for file in files.values()]
    return Inputs(_named(clips), notes=_passed_over(others))


def common_folder(clips: list[Clip]) -> Path:
    """The deepest folder that holds every clip that is a file."""
    folders = {
        _absolute(clip.path).parent for clip in clips if not (clip.is_video and clip.records)
    }
    return Path(os.path.commonpath(folders)) if folders else Path.cwd()


def _named(clips: list[Clip]) -> list[Clip]:
    folder = common_folder(clips)
    for clip in clips:
        clip.name = clip.name or printable(_absolute(clip.path).relative_to(folder).as_posix())
    return clips


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _is_dataset(path: Path) -> bool:
    if path.exists():
        return path.suffix.lower() in ANNOTATION_SUFFIXES and not path.is_dir()
    # Nothing is registered unless Detectron2 was imported, which takes seconds.
    catalogs = sys.modules.get("detectron2.data.catalog")
    return str(path) in BUILTIN or (catalogs is not None and str(path) in catalogs.DatasetCatalog)


def _dataset_inputs(source: Path) -> Inputs:
    dataset = load_dataset(str(source))
    clips = []
    for video, group in groupby(dataset.records, lambda record: record.get("video_id")):
        records = list(group)
        if video is None:
            clips += [Clip(Path(record["file_name"]), False, [record]) for record in records]
        else:
            clips.append(Clip(Path(str(video)), True, records, f"video {video}"))
    if not clips:
        raise InputError(f'{source} lists no pictures. Add them under "images".')
    return Inputs(_named(clips), dataset)


def _of_video(frame: VideoFrame, name: str) -> Frame:
    return Frame(frame.rgb, name, frame.number, round(frame.seconds, 6))


def _read_record(record: Record) -> Frame | InputError:
    try:
        rgb = read_frame(record)
    except InputError as error:
        return error
    return Frame(rgb, relative_path(record["file_name"]), record.get("frame_id"), None, record)


def _files_in(folder: Path) -> Iterator[Path]:
    """At any depth, by name; not hidden files, nor our own results."""
    results: set[Path] = set()
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # links may lead round in a circle
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if LEDGER in names:
            results |= set(OutputFolder(parent).own_files().values())
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if not (results and Path(os.path.realpath(path)) in results):
                yield path


def _passed_over(files: list[Path]) -> list[str]:
    kinds = Counter(printable(file.suffix.lower()) or "no suffix" for file in files)
    listed = ", ".join(f"{kind} ({count})" for kind, count in kinds.most_common(10))
    return [f"Passed over, as no photos or videos that we read: {listed}"] if files else []


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be listed ({error.strerror}).")
