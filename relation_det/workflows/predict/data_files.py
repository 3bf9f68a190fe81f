"""The results that programs read, written as the predictions arrive."""

from contextlib import ExitStack
from itertools import starmap
from pathlib import Path

import msgspec

from relation_det.inference.inputs import Clip, common_folder
from relation_det.inference.label_studio import labelling_setup, to_task
from relation_det.inference.predictor import Prediction
from relation_det.inference.tracking import IntervalFinder
from relation_det.metrics.schema import Category, PredictionRow
from relation_det.postprocess.row_maker import RowMaker
from relation_det.utils.errors import InputError
from relation_det.utils.files import relative_path
from relation_det.utils.json_list import json_list
from relation_det.utils.output_folder import OutputFolder

_ALWAYS, _FOR_VIDEO = ["predictions.json", "graphs.json"], ["intervals.json"]
_FOR_LABEL_STUDIO = ["label_studio.json", "label_studio.xml"]
NAMES = [*_ALWAYS, *_FOR_VIDEO, *_FOR_LABEL_STUDIO]


def planned(clips: list[Clip], label_studio: bool) -> list[str]:
    """The files that a run will write."""
    names = _ALWAYS + (_FOR_VIDEO if any(clip.is_video for clip in clips) else [])
    if not label_studio:
        return names
    if all(clip.is_video for clip in clips):
        raise InputError("--label-studio is for photos. Save the frames to label as pictures.")
    if not all(record.get("apply_exif", True) for clip in clips for record in clip.records):
        raise InputError(
            "this dataset ignores EXIF rotation, which Label Studio applies. "
            "For --label-studio, give the pictures' folder as the input."
        )
    return names + _FOR_LABEL_STUDIO


class DataFiles:
    def __init__(
        self, folder: OutputFolder, clips: list[Clip], row_maker: RowMaker, label_studio: bool
    ) -> None:
        names = planned(clips, label_studio)
        self._folder, self._row_maker = folder, row_maker
        # The classes come last, since a detector may bring new ones at any picture.
        around: dict[str, tuple] = {"graphs.json": (b'{"images":', self._categories)}
        self._class_names: dict[str, None] = {}
        self._files = ExitStack()
        enter = self._files.enter_context
        self._lists = {
            Path(name).stem: enter(json_list(enter(folder.open(name)), *around.get(name, ())))
            for name in names
            if name.endswith(".json")
        }
        if label_studio:
            # Label Studio serves files only from a folder below its document root.
            self._photo_folder = common_folder(clips).name
        self._video: Clip | None = None
        self._finder = IntervalFinder()

    def add(self, prediction: Prediction, image_id: int, rows: list[PredictionRow]) -> None:
        clip, graph = prediction.clip, prediction.graph
        self._lists["predictions"].extend(rows)
        video = {"video_id": clip.video_id} if clip.is_video else {}
        place = {"file_name": relative_path(graph.file_name or "")}
        self._lists["graphs"].extend([{"id": image_id, **video, **graph.to_dict(), **place}])
        if clip.is_video:
            if clip is not self._video:
                self._finish_video()
                self._video = clip
            self._finder.add(graph)
        elif "label_studio" in self._lists:
            picture = Path(self._photo_folder, clip.name).as_posix()
            self._lists["label_studio"].extend([to_task(graph, picture)])
            self._class_names |= dict.fromkeys(prediction.relations.detections.class_names)

    def close(self) -> None:
        with self._files:
            self._finish_video()
        if "label_studio" in self._lists:
            predicates = self._row_maker.vocabulary.predicate_classes
            setup = labelling_setup([*filter(None, self._class_names)], predicates)
            self._folder.write("label_studio.xml", setup.encode())

    def _categories(self) -> bytes:
        tables = {
            "categories": self._row_maker.things,
            "rel_categories": self._row_maker.predicates,
        }
        listed = {name: [*starmap(Category, table.items())] for name, table in tables.items()}
        return b"," + msgspec.json.encode(listed)[1:]

    def _finish_video(self) -> None:
        if video := self._video:
            intervals = (
                {"video_id": video.video_id, **vars(each)} for each in self._finder.intervals
            )
            self._lists["intervals"].extend(intervals)
        self._finder = IntervalFinder()
