"""The results that people look at: pictures, diagrams, videos and the page."""

import re
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from relation_det.inference.inputs import Clip, Inputs
from relation_det.inference.predictor import Prediction
from relation_det.inference.settings import FPS
from relation_det.inference.tracking import IntervalFinder
from relation_det.metrics.schema import PredictionRow
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.graph_builder import GraphBuilder
from relation_det.utils.files import printable
from relation_det.utils.json_list import JsonList
from relation_det.utils.output_folder import OutputFolder
from relation_det.visualization.attention import draw_attention
from relation_det.visualization.diagram import draw_diagram
from relation_det.visualization.picture import draw_graph, encode_picture, fit_for_viewing
from relation_det.visualization.report import Entry, render_report
from relation_det.visualization.video import video_writer
from relation_det.workflows.predict.judging import are_in, judge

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
        graphs: GraphBuilder,
        fps: float | None,
        notes: list[str],
    ) -> None:
        self._folder, self._graphs, self._fps, self._notes = folder, graphs, fps or FPS, notes
        self._numbers = {clip: number for number, clip in enumerate(inputs.clips, start=1)}
        has_truth = inputs.dataset and any(each["relations"] for each in inputs.dataset.records)
        self._truth = inputs.dataset if has_truth else None
        self._entries: list[Entry] = []
        self._clip: Clip | None = None
        self._clip_files = ExitStack()

    def add(
        self, prediction: Prediction, rows: list[PredictionRow], maps: dict[str, Any] | None
    ) -> None:
        clip, frame, relations, graph = prediction
        picture = fit_for_viewing(frame.rgb)
        if clip is not self._clip:
            self._start(clip)
            self._folder.write(self._names.preview, encode_picture(picture))
        entry, annotated = self._entries[-1], draw_graph(picture, graph)
        details: dict[str, Any] = {"shown": len(graph)}
        if clip.is_video:
            # The frames of a dataset have no times of their own.
            details["at"] = self._frame_count / self._fps if graph.time is None else graph.time
            self._add_plain(picture, details["at"])
            self._add_annotated(annotated, details["at"])
            self._finder.add(replace(graph, time=details["at"]))
        else:
            self._write_link("Annotated picture", self._names.annotated, encode_picture(annotated))
            if graph:
                self._write_link("Diagram", self._names.diagram, draw_diagram(graph).encode())
            if maps:
                sheet = draw_attention(frame.rgb, graph.relations[0], maps)
                self._write_link("Attention maps", self._names.attention, encode_picture(sheet))
        for relation in graph:
            words = f"{relation.subject.name} {relation.predicate} {relation.object.name}"
            entry.triplets[words] = max(entry.triplets.get(words, 0), round(relation.score, 4))
        if not clip.is_video:
            most = max(SLIDER_RELATIONS, len(graph))
            graph = self._graphs(relations, 0, most)
        details |= self._describe(graph, frame.record, rows)
        self._frames.extend([details])
        self._frame_count += 1

    def close(self) -> None:
        self._clip_files.close()
        self._folder.write("index.html", render_report(self._entries, self._notes).encode())

    def _start(self, clip: Clip) -> None:
        self._clip_files.close()
        number, enter = self._numbers[clip], self._clip_files.enter_context
        self._clip, self._names, self._frame_count = clip, _Names.of(number, clip), 0
        self._finder = IntervalFinder()
        self._entries.append(Entry(number, clip.name, clip.is_video))

        # A script, because a page on disk may load scripts but not fetch JSON.
        script = enter(self._folder.open(self._names.details))
        script.write(b"receive(%d, [" % number)
        self._frames = JsonList(script)
        self._clip_files.callback(
            lambda: script.write(b"], %b);\n" % msgspec.json.encode(self._finder.intervals))
        )
        if clip.is_video:
            self._add_plain, self._add_annotated = (
                enter(video_writer(enter(self._folder.open(name)), self._fps))
                for name in (self._names.plain_video, self._names.annotated)
            )
            self._entries[-1].links["Annotated video"] = self._names.annotated

    def _write_link(self, text: str, name: str, data: bytes) -> None:
        self._folder.write(name, data)
        self._entries[-1].links[text] = name

    def _describe(
        self, graph: SceneGraph, record: Any, rows: list[PredictionRow]
    ) -> dict[str, Any]:
        """The graph as the page reads it; given ground truth, with its hits and misses."""
        details = _without_path(graph)
        if self._truth:
            truth, outcomes = judge(record, self._truth, rows)
            self._entries[-1].outcomes.update(outcomes)
            details["truth"] = _without_path(truth)
            for true, outcome in zip(details["truth"]["relations"], outcomes, strict=True):
                true["outcome"] = outcome
            for predicted, correct in zip(details["relations"], are_in(truth, graph), strict=True):
                predicted["correct"] = correct
        return details


def _without_path(graph: SceneGraph) -> dict[str, Any]:
    """Pages get shared, and need not say where the pictures lie on this machine."""
    return replace(graph, file_name=None).to_dict()
