"""Scene graphs from a checkpoint alone."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from relation_det.data.pictures import read_picture, to_rgb, upright
from relation_det.inference.given_boxes import with_boxes
from relation_det.inference.inputs import Clip, Frame, Inputs, Source, find_inputs
from relation_det.inference.settings import FPS, MODES, check_settings
from relation_det.modeling.detectors import DetectorOptions, build_detector
from relation_det.modeling.detectors.conversion import as_detections
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.graph_builder import MAX_RELATIONS
from relation_det.postprocess.tracking import Tracker
from relation_det.runtimes.pytorch import TorchRuntime
from relation_det.runtimes.video_states import VideoStates
from relation_det.structures import Detections, Relations
from relation_det.utils.errors import InputError
from relation_det.utils.files import printable, user_path
from relation_det.weights.checkpoint import STARTER, STARTER_FOR_BOXES

type Picture = Source | np.ndarray | Image.Image


class Prediction(NamedTuple):
    clip: Clip
    frame: Frame
    relations: Relations  # all that the model ranked
    graph: SceneGraph


class Predictor:
    """Finds the scene graphs of photos and videos.

    Args:
        weights: a checkpoint, or None for the starter model.
        device: "cpu", "cuda", ...; by default a GPU if there is one.
        short_side: pictures are resized to this; smaller is faster. By default the model's own.
        min_score: the least score of a relation; by default it follows each picture's best.
        max_relations: the most relations in a graph.
        fps: how many frames of each second of a video file to use; None for all.
        float32: never use a faster, lower precision, even where the hardware has one.
        compile: run the encoders through `torch.compile`, which needs a C++ compiler.
        detector: finds the boxes: a hub name, a folder, a Detectron2 config or a callable.
        classes: what a prompted detector looks for, or what a detector's numbers stand for.
        detector_min_score, detector_weights: the least score of a box; a config's weights.
        mode: for given or detected boxes. "predcls" keeps their classes; "sgcls" names them anew.
    """

    def __init__(
        self,
        weights: Source | None = None,
        device: str | None = None,
        *,
        short_side: int | None = None,
        min_score: float | None = None,
        max_relations: int = MAX_RELATIONS,
        fps: float | None = FPS,
        float32: bool = False,
        compile: bool = False,
        detector: Any = None,
        classes: Sequence[str] | None = None,
        detector_min_score: float | None = None,
        detector_weights: str | None = None,
        mode: str | None = None,
    ) -> None:
        check_settings(short_side, min_score, max_relations, fps, detector_min_score, mode)
        self.min_score, self.max_relations, self.fps = min_score, max_relations, fps
        self.classes, self.mode = classes, mode
        self._weights = STARTER if weights is None else os.fspath(weights)
        options: dict[str, Any] = {"short_side": short_side, "float32": float32, "compile": compile}
        self._load = cache(partial(TorchRuntime, device=device, **options))
        first = self.runtime(for_boxes=detector is not None or mode is not None)
        self.model, self.vocabulary = first.model, first.vocabulary
        self.detector = None
        if detector is not None:
            self.model.require_mode(has_boxes=True)
            settings = str(self.model.device), classes, detector_min_score, detector_weights
            self.detector = build_detector(detector, DetectorOptions(*settings))

    def runtime(self, for_boxes: bool) -> TorchRuntime:
        """The starter is two models, each loaded when it is first needed."""
        is_starter = self._weights == STARTER
        return self._load(STARTER_FOR_BOXES if is_starter and for_boxes else self._weights)

    def __call__(
        self, source: Picture, boxes: Any = None, classes: Any = None, scores: Any = None
    ) -> Any:
        """The `SceneGraph` of a photo, RGB array or PIL image; or a list of graphs, for a folder,
        a video or an annotation file.

        Args:
            boxes: to relate, in place of a detector's: rows of [x1, y1, x2, y2] in pixels,
                Detectron2's `Instances`, or a file or folder as `predict --boxes` takes.
            classes: a name for each row; without it the model names them. For `Instances` and
                files that only number their classes: all the names, in order.
            scores: the detector's, for each row; by default 1.
        """
        in_file = isinstance(boxes, str | os.PathLike)
        if in_file and not isinstance(source, str | os.PathLike):
            raise InputError("boxes in a file are found by the picture's name, so give its path.")
        if not isinstance(source, str | os.PathLike) or (boxes is not None and not in_file):
            return self.stream()._graph(self._frame(source, boxes, classes, scores))
        inputs = self.find_inputs([source], boxes, classes)
        graphs = [prediction.graph for prediction in self.run(inputs.clips)]
        [clip, *_] = inputs.clips
        is_photo = clip.path == user_path(source) and not clip.is_video
        return graphs[0] if is_photo else graphs

    def iterate(
        self,
        *sources: Source,
        boxes: Source | None = None,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Iterator[SceneGraph]:
        """One graph at a time, in constant memory. An unreadable file raises `InputError`; or it
        is skipped, if there is an `on_error` to pass the error to."""
        predictions = self.run(self.find_inputs(sources, boxes).clips, on_error)
        return (prediction.graph for prediction in predictions)

    def stream(self) -> "Stream":
        """A callable for live frames. Use a new one for each video or camera."""
        return Stream(self)

    def attention(
        self, picture: Picture, boxes: Any = None, classes: Any = None, scores: Any = None
    ) -> dict[str, Any]:
        """The decoders' attention by role, (layers, pairs, h, w); index with `relation.pair`."""
        frame = self._frame(picture, boxes, classes, scores)
        return self._runtime_of(frame).attention(self._prepare(frame), self._given(frame))

    def find_inputs(
        self, sources: Sequence[Source], boxes: Source | None = None, classes: Any = None
    ) -> Inputs:
        inputs = find_inputs(sources)
        return inputs if boxes is None else with_boxes(inputs, boxes, classes or self.classes)

    def run(
        self, clips: Iterable[Clip], on_error: Callable[[InputError], None] | None = None
    ) -> Iterator[Prediction]:
        """Everything known about each frame. Frames never share a padded batch, so a result does
        not depend on its neighbours in a folder."""
        prepared = (
            (clip, frame, {} if isinstance(frame, InputError) else self._prepare(frame))
            for clip in clips
            for frame in clip.read(self.fps)
        )
        current, stream = None, self.stream()
        for clip, frame, sample in _read_ahead(prepared):
            if isinstance(frame, InputError):
                if on_error is None:
                    raise frame
                on_error(frame)
                continue
            if clip is not current:
                current, stream = clip, self.stream()
            yield Prediction(clip, *stream.advance(frame, sample))

    def _frame(self, picture: Picture, boxes: Any, classes: Any, *more: Any) -> Frame:
        frame = _as_frame(picture)
        if boxes is None:
            if classes is not None or any(one is not None for one in more):
                raise InputError("classes, scores and track ids need their `boxes`.")
            return self._detected(frame)
        if classes is None and hasattr(boxes, "get_fields"):
            classes = self.classes
        return frame._replace(detections=as_detections(frame.rgb.shape[:2], boxes, classes, *more))

    def _detected(self, frame: Frame) -> Frame:
        if frame.detections is None and self.detector:
            return frame._replace(detections=self.detector(frame.rgb))
        return frame

    def _given(self, frame: Frame) -> Detections | None:
        if frame.detections is None and self.mode:
            raise InputError(f"the mode {self.mode} needs boxes, or a detector.")
        is_sgcls = (self.mode or "").lower() == MODES[1]
        return frame.detections.unnamed() if frame.detections and is_sgcls else frame.detections

    def _runtime_of(self, frame: Frame) -> TorchRuntime:
        return self.runtime(for_boxes=frame.detections is not None or self.detector is not None)

    def _prepare(self, frame: Frame) -> dict[str, Any]:
        return self._runtime_of(frame).prepare(frame.rgb)


class Stream:
    """One video in progress: DDS's temporal state, and the entities' ids."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._states, self._tracker, self._count = VideoStates(), Tracker(), 0

    def __call__(
        self,
        picture: Picture,
        time: float | None = None,
        *,
        boxes: Any = None,
        classes: Any = None,
        scores: Any = None,
        track_ids: Any = None,
    ) -> SceneGraph:
        """The graph of the next frame, which is shown at `time` seconds.

        The rest is as for `Predictor`. `track_ids` become the entities' ids.
        """
        frame = self._predictor._frame(picture, boxes, classes, scores, track_ids)
        self._count += 1
        return self._graph(frame._replace(frame_id=self._count, time=time))

    def _graph(self, frame: Frame) -> SceneGraph:
        return self.advance(frame, self._predictor._prepare(frame))[2]

    def advance(self, frame: Frame, sample: dict[str, Any]) -> tuple[Frame, Relations, SceneGraph]:
        predictor = self._predictor
        frame = predictor._detected(frame)
        runtime = predictor._runtime_of(frame)
        relations = runtime(sample, self._states, predictor._given(frame))
        graph = runtime.graphs(relations, predictor.min_score, predictor.max_relations)
        graph = replace(graph, file_name=frame.file_name, frame_id=frame.frame_id, time=frame.time)
        is_tracked = relations.detections.track_ids is not None
        return frame, relations, graph if is_tracked else self._tracker.update(graph)


def _as_frame(picture: Picture) -> Frame:
    if isinstance(picture, str | os.PathLike):
        return Frame(read_picture(picture), printable(picture))
    if isinstance(picture, Image.Image):
        return Frame(np.array(to_rgb(upright(picture))))
    array = np.asarray(picture)
    has_shape = array.size and (array.ndim == 2 or array.shape[2:] in [(3,), (4,)])
    if array.dtype != np.uint8 or not has_shape:
        raise InputError(
            "a picture is a path, a PIL image, or a uint8 RGB array of shape (height, width, 3); "
            f"this is {array.dtype} of shape {array.shape}."
        )
    return Frame(np.array(to_rgb(Image.fromarray(array))))


def _read_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """Make the next item in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
