"""The results that people look at: pictures, diagrams, videos and the page."""

import re
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from relation_det.inference.alerts import Alert
from relation_det.inference.inputs import Clip, Inputs
from relation_det.inference.prediction import Prediction
from relation_det.inference.settings import FPS
from relation_det.inference.tracking import Interval
from relation_det.metrics.schema import PredictionRow
from relation_det.postprocess.graph import Relation, SceneGraph
from relation_det.postprocess.graph_builder import Threshold
from relation_det.postprocess.truth import match_relations
from relation_det.utils.files import printable
from relation_det.utils.json_list import JsonList
from relation_det.utils.output_folder import OutputFolder
from relation_det.visualization.attention import draw_attention
from relation_det.visualization.diagram import draw_diagram
from relation_det.visualization.picture import draw_graph, encode_picture, fit_for_viewing
from relation_det.visualization.report import Entry, render_report
from relation_det.visualization.video import video_writer
from relation_det.workflows.predict.judging import judge, under_predicted_ids

NAMES = "index.html", "page", "pictures", "diagrams", "attention", "videos"
SLIDER_RELATIONS = 40  # how far below the threshold a photo's slider reaches


class _Names(NamedTuple):
    """The files of one clip. Its number keeps equal names from different folders apart."""

    details: str
    preview: str
    annotated: str
    diagram: str = ""
    attention: str = ""
    plain_video: str = ""

    @classmethod
    def of(cls, number: int, clip: Clip, attention: bool = True) -> "_Names":
        stem = (
            f"{number:04}-" + re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", printable(clip.path.stem))[:50]
        )
        page = f"page/{number}.js", f"page/{number}.jpg"
        if clip.is_video:
            return cls(*page, f"videos/{stem}.mp4", plain_video=f"page/{number}.mp4")
        maps = f"attention/{stem}.jpg" if attention else ""
        return cls(*page, f"pictures/{stem}.jpg", f"diagrams/{stem}.svg", maps)


def planned(clips: list[Clip], attention: bool) -> list[str]:
    of_clips = (_Names.of(number, clip, attention) for number, clip in enumerate(clips, start=1))
    return ["index.html", *(name for names in of_clips for name in names if name)]


class PageFiles:
    """Takes a run's predictions in order. `notes` are read when the page is written, at the end."""

    def __init__(
        self,
        folder: OutputFolder,
        inputs: Inputs,
        threshold: Threshold,
        fps: float | None,
        notes: list[str],
    ) -> None:
        self._folder, self._threshold, self._fps, self._notes = folder, threshold, fps or FPS, notes
        self._numbers = {clip: number for number, clip in enumerate(inputs.clips, start=1)}
        has_truth = inputs.dataset and any(each["relations"] for each in inputs.dataset.records)
        self._truth = inputs.dataset if has_truth else None
        self._entries: list[Entry] = []
        self._clip: Clip | None = None
        self._clip_files = ExitStack()

    def add(
        self, prediction: Prediction, rows: list[PredictionRow], maps: dict[str, Any] | None
    ) -> None:
        clip, frame, graph = prediction.clip, prediction.frame, prediction.graph
        picture = fit_for_viewing(frame.rgb)
        if clip is not self._clip:
            self._start(clip)
            self._folder.write(self._names.preview, encode_picture(picture))
        annotated, details = draw_graph(picture, graph), {}
        if clip.is_video:
            # The frames of a dataset have no times of their own.
            details["at"] = self._frame_count / self._fps if graph.time is None else graph.time
            self._add_plain(picture, details["at"])
            self._add_annotated(annotated, details["at"])
        else:
            self._write_link("Annotated picture", self._names.annotated, encode_picture(annotated))
            if graph.entities:
                self._write_link("Diagram", self._names.diagram, draw_diagram(graph).encode())
            if maps:
                sheet = draw_attention(frame.rgb, graph.relations[0], maps)
                self._write_link("Attention maps", self._names.attention, encode_picture(sheet))
        self._frames.extend([details | self._describe(prediction, rows)])
        self._frame_count += 1

    def add_ended(self, intervals: list[Interval], alerts: list[Alert]) -> None:
        """Of the clip whose frame was added last."""
        self._intervals += intervals
        self._alerts += alerts
        self._entries[-1].alerts.update(alert.rule for alert in alerts)

    def close(self) -> None:
        self._clip_files.close()
        page = render_report(self._entries, self._notes, self._threshold)
        self._folder.write("index.html", page.encode())

    def _start(self, clip: Clip) -> None:
        self._clip_files.close()
        number, enter = self._numbers[clip], self._clip_files.enter_context
        self._clip, self._names, self._frame_count = clip, _Names.of(number, clip), 0
        self._intervals: list[Interval] = []
        self._alerts: list[Alert] = []
        self._entries.append(Entry(number, clip.name, clip.is_video))

        # A script, because a page on disk may load scripts but not fetch JSON.
        script = enter(self._folder.open(self._names.details))
        self._frames = JsonList(script, b"receive(%d, " % number, self._end_of_script)
        self._clip_files.callback(self._frames.complete)
        if clip.is_video:
            self._add_plain, self._add_annotated = (
                enter(video_writer(enter(self._folder.open(name)), self._fps))
                for name in (self._names.plain_video, self._names.annotated)
            )
            self._entries[-1].links["Annotated video"] = self._names.annotated

    def _end_of_script(self) -> bytes:
        return b", %b, %b);" % tuple(map(msgspec.json.encode, (self._intervals, self._alerts)))

    def _write_link(self, text: str, name: str, data: bytes) -> None:
        self._folder.write(name, data)
        self._entries[-1].links[text] = name

    def _describe(self, prediction: Prediction, rows: list[PredictionRow]) -> dict[str, Any]:
        """All that the slider can show; given ground truth, with its hits and misses."""
        graph, entry = self._within_reach(prediction), self._entries[-1]
        for relation in graph:
            entry.shows(_names_of(relation), self._threshold.level(relation))
        for entity in prediction.graph.entities:
            entry.shows((entity.name,), 1)
        details = _without_path(graph)
        if self._truth and prediction.frame.record:
            truth, outcomes = judge(prediction.frame.record, self._truth, rows)
            hits = match_relations(graph, truth)
            details["truth"] = _without_path(under_predicted_ids(truth, graph, hits))
            for true, outcome in zip(details["truth"]["relations"], outcomes, strict=True):
                true["outcome"] = outcome
            for predicted, hit in zip(details["relations"], hits, strict=True):
                predicted["hit"] = hit
            entry.outcomes.update(outcomes)
            for relation in truth:
                entry.shows(_names_of(relation), 1)
        return details

    def _within_reach(self, prediction: Prediction) -> SceneGraph:
        ranked, threshold = prediction.ranked, self._threshold
        first = sorted(ranked, key=lambda each: -threshold.level(each))[:SLIDER_RELATIONS]
        wanted = {*first, *prediction.graph}
        return threshold.narrowed(ranked, [each for each in ranked if each in wanted])


def _names_of(relation: Relation) -> tuple[str, str, str]:
    return relation.subject.name, relation.predicate, relation.object.name


def _without_path(graph: SceneGraph) -> dict[str, Any]:
    """Pages get shared, and need not say where the pictures lie on this machine."""
    return replace(graph, file_name=None).to_dict()
