"""What a user gives to predict, as clips of frames. A photo is a clip of one frame."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relation_det.data.builtin import BUILTIN
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.pictures import PICTURE_SUFFIXES, read_frame, read_picture, source_file
from relation_det.data.video import VIDEO_SUFFIXES, read_video, video_info
from relation_det.inference.output_folder import LEDGER, written_files
from relation_det.metrics.errors import InputError

Source = str | os.PathLike
# Photos that we cannot read are named as skipped, where other files are passed over in silence.
_MEDIA_SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES | {".heic", ".heif"}


class Frame(NamedTuple):
    rgb: np.ndarray
    file_name: str | None = None
    frame_id: int | None = None
    time: float | None = None
    record: Record | None = None


@dataclass(eq=False)
class Clip:
    """A photo, a video file, or the records of one picture or video of a dataset."""

    path: Path
    is_video: bool = False
    records: list[Record] = field(default_factory=list)
    # Its path below `common_folder`, or what to call a dataset's video.
    name: str = ""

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

    def read(self, fps: float | None) -> Iterator[Frame | InputError]:
        """The frames, with an error in the place of whatever cannot be read."""
        name = printable(self.path)
        try:
            if self.records:
                yield from map(_read_record, self.records)
            elif self.is_video:
                for frame in read_video(self.path, fps):
                    yield Frame(frame.rgb, name, frame.number, round(frame.seconds, 6))
            else:
                yield Frame(read_picture(self.path), name)
        except InputError as error:
            yield error


class Inputs(NamedTuple):
    clips: list[Clip]
    dataset: RelationDataset | None = None
    dataset_name: str = ""

    def files(self) -> Iterator[Path]:
        for clip in self.clips:
            yield clip.path
            yield from (Path(source_file(each)) for each in clip.records)


def find_inputs(sources: Sequence[Source]) -> Inputs:
    """Photos, videos and folders of them; or one annotation file or registered dataset."""
    paths = [Path(source) for source in sources]
    if datasets := [path for path in paths if _is_dataset(path)]:
        if len(paths) > 1:
            raise InputError(
                f"{datasets[0]} numbers its own images, so it must be the only input. "
                "Predict the others in a run of their own."
            )
        return _dataset_inputs(datasets[0])._replace(dataset_name=str(datasets[0]))
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file, folder or dataset. Check the path.")
        found = list(_media_in(path)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no photos or videos. Check the path.")
        for file in found:
            files.setdefault(_absolute(file), file)
    clips = [Clip(file, file.suffix.lower() in VIDEO_SUFFIXES) for file in files.values()]
    return Inputs(_named(clips))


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


def printable(path: Source) -> str:
    """A path as valid Unicode, which the name of a file need not be."""
    return os.fsencode(path).decode(errors="replace")


def _is_dataset(path: Path) -> bool:
    if path.exists():
        return path.suffix.lower() == ".json" and not path.is_dir()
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


def _read_record(record: Record) -> Frame | InputError:
    try:
        rgb = read_frame(record)
    except InputError as error:
        return error
    return Frame(rgb, printable(record["file_name"]), record.get("frame_id"), None, record)


def _media_in(folder: Path) -> Iterator[Path]:
    """The photos and videos at any depth, by name; not hidden files, nor our own results."""
    results: set[Path] = set()
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:  # links may lead round in a circle
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if LEDGER in names:
            results |= written_files(Path(parent))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in _MEDIA_SUFFIXES and not (
                results and path.resolve() in results
            ):
                yield path


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be listed ({error.strerror}).")
