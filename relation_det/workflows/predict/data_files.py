"""The results that programs and spreadsheets read, written as the predictions arrive."""

from contextlib import ExitStack
from itertools import starmap
from pathlib import Path

import msgspec

from relation_det.inference.alerts import Alert
from relation_det.inference.inputs import Clip, Inputs, common_folder
from relation_det.inference.label_studio import labelling_setup, to_task
from relation_det.inference.prediction import Prediction
from relation_det.inference.tracking import Interval
from relation_det.metrics.schema import Category, PredictionRow
from relation_det.postprocess.row_maker import RowMaker
from relation_det.utils.csv_table import CsvTable
from relation_det.utils.errors import InputError
from relation_det.utils.files import relative_path
from relation_det.utils.json_list import JsonList
from relation_det.utils.output_folder import OutputFolder
from relation_det.workflows.predict.tables import (
    ALERT_COLUMNS,
    RELATION_COLUMNS,
    alert_row,
    relation_rows,
)

_FOR_LABEL_STUDIO = ["label_studio.json", "label_studio.xml"]
_COLUMNS = {"relations.csv": RELATION_COLUMNS, "alerts.csv": ALERT_COLUMNS}
NAMES = ["predictions.json", "graphs.json", "intervals.json", *_COLUMNS, *_FOR_LABEL_STUDIO]


def planned(inputs: Inputs, label_studio: bool, alerts: bool) -> list[str]:
    """The files that a run will write."""
    clips = inputs.clips
    # Nothing can score live video, and its ranked pairs would fill a disk.
    names = ["graphs.json", "relations.csv"] + ["predictions.json"] * (not inputs.is_live)
    names += ["intervals.json"] * any(clip.is_video for clip in clips) + ["alerts.csv"] * alerts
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
    """For live video, every file is whole and in its place after every frame."""

    def __init__(
        self, folder: OutputFolder, inputs: Inputs, row_maker: RowMaker, names: list[str]
    ) -> None:
        self._folder, self._row_maker, self._is_live = folder, row_maker, inputs.is_live
        # The classes come last, since a detector may bring new ones at any picture.
        around: dict[str, tuple] = {"graphs.json": (b'{"images":', self._categories)}
        self._class_names: dict[str, None] = {}
        self._stack, open_file = ExitStack(), folder.open_in_place if self._is_live else folder.open
        self._files = {
            name: self._stack.enter_context(open_file(name))
            for name in names
            if not name.endswith(".xml")
        }
        self._lists = {
            Path(name).stem: JsonList(file, *around.get(name, ()))
            for name, file in self._files.items()
            if name not in _COLUMNS
        }
        self._tables = {
            Path(name).stem: CsvTable(file, _COLUMNS[name])
            for name, file in self._files.items()
            if name in _COLUMNS
        }
        if "label_studio" in self._lists:
            # Label Studio serves files only from a folder below its document root.
            self._photo_folder = common_folder(inputs.clips).name

    def add(self, prediction: Prediction, image_id: int, rows: list[PredictionRow]) -> None:
        clip, graph = prediction.clip, prediction.graph
        if rows:
            self._lists["predictions"].extend(rows)
        video = {"video_id": clip.video_id} if clip.is_video else {}
        file_name = relative_path(graph.file_name or "")
        image = {"id": image_id, **video, **graph.to_dict(), "file_name": file_name}
        self._lists["graphs"].extend([image])
        self._tables["relations"].extend(relation_rows(graph, image_id, file_name))
        self._file_name = clip.name if clip.is_video and clip.records else file_name
        if not clip.is_video and "label_studio" in self._lists:
            picture = Path(self._photo_folder, clip.name).as_posix()
            self._lists["label_studio"].extend([to_task(graph, picture)])
            self._class_names |= dict.fromkeys(prediction.relations.detections.class_names)

    def add_ended(self, clip: Clip, intervals: list[Interval], alerts: list[Alert]) -> None:
        """Of the clip whose frame was added last."""
        for interval in intervals:
            self._lists["intervals"].extend([{"video_id": clip.video_id, **vars(interval)}])
        for alert in alerts:
            row = alert_row(alert, self._file_name, clip.is_video)
            if clip.live:
                row["clock"] = clip.live.clock(alert.start or 0)
            self._tables["alerts"].extend([row])
        if self._is_live:
            self._complete()

    def close(self) -> None:
        with self._stack:
            self._complete()
        if "label_studio" in self._lists:
            predicates = self._row_maker.vocabulary.predicate_classes
            setup = labelling_setup([*filter(None, self._class_names)], predicates)
            self._folder.write("label_studio.xml", setup.encode())

    def _complete(self) -> None:
        for each in self._lists.values():
            each.complete()
        for file in self._files.values():
            file.flush()

    def _categories(self) -> bytes:
        tables = {
            "categories": self._row_maker.things,
            "rel_categories": self._row_maker.predicates,
        }
        listed = {name: [*starmap(Category, table.items())] for name, table in tables.items()}
        return b"," + msgspec.json.encode(listed)[1:]
