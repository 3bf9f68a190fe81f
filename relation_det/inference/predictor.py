"""Scene graphs from a checkpoint or an exported file alone."""

import copy
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import batched
from typing import Any

import numpy as np
from PIL import Image

from relation_det.data.detections import as_detections
from relation_det.data.live import LiveSource
from relation_det.data.pictures import read_picture, to_rgb, upright
from relation_det.inference.given_boxes import with_boxes
from relation_det.inference.inputs import Clip, Frame, Inputs, Source, find_inputs
from relation_det.inference.loading import Runtimes, load_detector
from relation_det.inference.prediction import Prediction
from relation_det.inference.settings import FPS, MODES, check_settings
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.graph_builder import GraphBuilder, GraphSettings, Threshold
from relation_det.postprocess.ranking import CONFIDENT
from relation_det.postprocess.smoothing import Smoother
from relation_det.postprocess.tracking import Tracker
from relation_det.runtimes.runtime import Request, Runtime, RuntimeOptions
from relation_det.structures import Detections, Relations
from relation_det.utils.errors import InputError
from relation_det.utils.files import printable, user_path

type Picture = Source | np.ndarray | Image.Image

PICTURES_AT_ONCE = 64  # of a list, in memory


class Predictor:
    """Finds the scene graphs of photos and videos.

    Args:
        weights: a checkpoint, an exported .onnx file, a starter's name, or None for the starter
            model, and for "starter-fast" on a camera or a stream's address.
        device: "cpu", "cuda", ...; by default a GPU if there is one.
        short_side: pictures are resized to this; smaller is faster. By default the model's own.
        precision: the share of a graph's relations that should be right; by default, that of the
            best F1. `threshold().meaning` says what recall it gives.
        min_score: the least score of a relation, in the place of a precision.
        max_relations: the most relations in a graph; by default, all that reach the threshold.
        fps: how many frames of each second of a video file to use; None for all.
        float32: never use a faster, lower precision, even where the hardware has one.
        mixed_precision: False rules out bfloat16 and float16, whose results depend on the
            hardware, but keeps a model's int8.
        compile: run the encoders through `torch.compile`, which needs a C++ compiler.
        detector: finds the boxes: a hub name, a folder, a Detectron2 config or a callable.
        classes: what a prompted detector looks for, or what a detector's numbers stand for.
        detector_min_score, detector_weights: the least score of a box, also of the model's own
            that is in no relation; a config's weights.
        mode: for given or detected boxes. "predcls" keeps their classes; "sgcls" names them anew.
    """

    def __init__(
        self,
        weights: Source | None = None,
        device: str | None = None,
        *,
        short_side: int | None = None,
        precision: float | None = None,
        min_score: float | None = None,
        max_relations: int | None = None,
        fps: float | None = FPS,
        float32: bool = False,
        mixed_precision: bool = True,
        compile: bool = False,
        detector: Any = None,
        classes: Sequence[str] | None = None,
        detector_min_score: float | None = None,
        detector_weights: str | None = None,
        mode: str | None = None,
    ) -> None:
        check_settings(
            short_side, min_score, max_relations, fps, detector_min_score, mode, precision
        )
        confident = CONFIDENT if detector_min_score is None else detector_min_score
        settings = GraphSettings(precision, min_score, max_relations, confident)
        self._graphs: Callable[[Any], GraphBuilder] = cache(
            lambda one: GraphBuilder(one.vocabulary, one.calibration, settings)
        )
        self.fps, self.classes, self.mode = fps, classes, mode
        self._names_boxes = (mode or "").lower() == MODES[1]
        self._short_side = short_side
        self._runtimes = Runtimes(
            weights, RuntimeOptions(device, float32, compile, mixed_precision)
        )
        self._first = first = self.runtime(for_boxes=detector is not None or mode is not None)
        self.vocabulary = first.vocabulary
        self.detector, self._detects_any_name = None, callable(detector)
        if detector is not None:
            first.require_mode(has_boxes=True)
            chosen = first.device, classes, detector_min_score, detector_weights
            self.detector = load_detector(detector, *chosen)

    @property
    def model(self) -> Any:
        """The PyTorch module, which an exported file lacks."""
        return self._first.model  # type: ignore[attr-defined]

    def runtime(self, for_boxes: bool) -> Runtime:
        return self._runtimes(for_boxes)

    def for_inputs(self, inputs: Inputs) -> "Predictor":
        """Itself; or for live video, where no weights were chosen, the same with starter-fast."""
        if not inputs.is_live:
            return self
        live = copy.copy(self)
        live._runtimes = self._runtimes.for_live_video()
        return live

    def threshold(self, for_boxes: bool = False) -> Threshold:
        """What a relation must reach to be in a graph, with given boxes or with the model's own."""
        for_boxes = for_boxes or self.detector is not None or self.mode is not None
        return self._graphs(self.runtime(for_boxes)).threshold(for_boxes)

    def __call__(
        self,
        source: Picture | list[Picture],
        boxes: Any = None,
        classes: Any = None,
        scores: Any = None,
    ) -> Any:
        """The `SceneGraph` of a photo, RGB array or PIL image; or a list of graphs, for a list of
        those, a folder, a video or an annotation file. A GPU takes a list in batches.

        Args:
            boxes: to relate, in place of a detector's: rows of [x1, y1, x2, y2] in pixels,
                Detectron2's `Instances`, or a file or folder as `predict --boxes` takes.
            classes: a name for each row; without it the model names them. For `Instances` and
                files that only number their classes: all the names, in order.
            scores: the detector's, for each row; by default 1.

        With a list of pictures, each of these is a list too, with an entry for each picture.
        """
        if isinstance(source, list | tuple):
            return self._graphs_of_list(source, boxes, classes, scores)
        if isinstance(source, str | int | os.PathLike) and (live := LiveSource.of(source)):
            raise InputError(f"{live.name} never ends. Loop over `predictor.iterate(...)`.")
        in_file = isinstance(boxes, str | os.PathLike)
        if in_file and not isinstance(source, str | os.PathLike):
            raise InputError("boxes in a file are found by the picture's name, so give its path.")
        if not isinstance(source, str | os.PathLike) or (boxes is not None and not in_file):
            frame = self._frame(source, boxes, classes, scores)
            return Stream(self, is_video=False)._graph(frame)
        inputs = self.find_inputs([source], boxes, classes)
        graphs = [prediction.graph for prediction in self.run(inputs.clips)]
        [clip, *_] = inputs.clips
        is_photo = clip.path == user_path(source) and not clip.is_video
        return graphs[0] if is_photo else graphs

    def iterate(
        self,
        *sources: Source | int,
        boxes: Source | None = None,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Iterator[SceneGraph]:
        """One graph at a time, in constant memory. An unreadable file raises `InputError`; or it
        is skipped, if there is an `on_error` to pass the error to.

        A camera's number or a stream's address never ends, and gives its newest frame each time.
        """
        inputs = self.find_inputs(sources, boxes)
        predictions = self.for_inputs(inputs).run(inputs.clips, on_error)
        return (prediction.graph for prediction in predictions)

    def stream(self) -> "Stream":
        """A callable for live frames. Use a new one for each video or camera."""
        return Stream(self)

    def attention(
        self, picture: Picture, boxes: Any = None, classes: Any = None, scores: Any = None
    ) -> dict[str, Any]:
        """The decoders' attention by role, (layers, pairs, h, w); index with `relation.pair`."""
        frame = self._detected(self._frame(picture, boxes, classes, scores))
        return self._runtime_of(frame).attention(self._request(frame))

    def find_inputs(
        self, sources: Sequence[Source | int], boxes: Source | None = None, classes: Any = None
    ) -> Inputs:
        inputs = find_inputs(sources)
        return inputs if boxes is None else with_boxes(inputs, boxes, classes or self.classes)

    def run(
        self, clips: Sequence[Clip], on_error: Callable[[InputError], None] | None = None
    ) -> Iterator[Prediction]:
        """Everything known about each frame. Frames never share a padded batch, so a result does
        not depend on its neighbours in a folder."""
        prepared = (
            (clip, frame, None if isinstance(frame, InputError) else self._prepare(frame))
            for clip in clips
            for frame in clip.read(self.fps)
        )
        current, stream = None, self.stream()
        is_live = any(clip.live for clip in clips)  # where a frame read ahead would be stale
        for clip, frame, pixels in prepared if is_live else _read_ahead(prepared):
            if not isinstance(frame, InputError):
                if clip is not current:
                    current, stream = clip, Stream(self, clip.is_video)
                yield Prediction(clip, *stream.advance(frame, pixels, bool(clip.boxes)))
            elif is_live:
                stream.interrupt()
                (on_error or logging.getLogger(__name__).warning)(frame)
            elif on_error:
                on_error(frame)
            else:
                raise frame

    def _graphs_of_list(self, pictures: Sequence[Picture], *columns: Any) -> list[SceneGraph]:
        """`columns` are the boxes, classes and scores."""
        count, graphs = len(pictures), []
        for name, column in zip(("boxes", "classes", "scores"), columns, strict=True):
            if column is not None and (
                isinstance(column, str | os.PathLike) or len(column) != count
            ):
                raise InputError(f"{name}: must be a list with an entry for each picture.")
        if columns[0] is not None and any(one is None for one in columns[0]):
            raise InputError("boxes: give [] for a picture that has none.")
        rows = zip(
            pictures, *([None] * count if one is None else one for one in columns), strict=True
        )
        with ThreadPoolExecutor() as threads:
            for some in batched(rows, PICTURES_AT_ONCE):
                frames = list(threads.map(lambda row: self._frame(*row), some))
                runtime, pixels = self._runtime_of(frames[0]), threads.map(self._prepare, frames)
                detected = list(map(self._detected, frames))
                results = runtime(list(map(self._request, detected, pixels)))
                for frame, (relations, _) in zip(frames, results, strict=True):
                    graphs.append(self._graph_and_ranked(frame, relations)[0])
        return graphs

    def _frame(self, picture: Picture, boxes: Any, classes: Any, *more: Any) -> Frame:
        frame = _as_frame(picture)
        if boxes is None:
            if classes is not None or any(one is not None for one in more):
                raise InputError("classes, scores and track ids need their `boxes`.")
            return frame
        if classes is None and hasattr(boxes, "get_fields"):
            classes = self.classes
        return frame._replace(detections=as_detections(frame.rgb.shape[:2], boxes, classes, *more))

    def _detected(self, frame: Frame) -> Frame:
        if frame.detections is None and self.detector:
            return frame._replace(detections=self.detector(frame.rgb))
        return frame

    def _runtime_of(self, frame: Frame) -> Runtime:
        return self.runtime(for_boxes=frame.detections is not None or self.detector is not None)

    def _prepare(self, frame: Frame) -> np.ndarray | None:
        """It needs no model, so another thread can do it ahead. None until a detector has run."""
        if frame.detections is None and self.detector:
            return None
        runtime, given, short_side = self._runtime_of(frame), frame.detections, self._short_side
        if not short_side and given is not None and not (self._names_boxes or None in given.names):
            short_side = runtime.calibration.get("short_side_for_named_boxes")
        return runtime.preprocessing.at(short_side)(frame.rgb)

    def _request(self, frame: Frame, pixels: Any = None, state: Any = None) -> Request:
        if (found := frame.detections) is None and self.mode:
            raise InputError(f"the mode {self.mode} needs boxes, or a detector.")
        given: Detections | None = found.unnamed() if found and self._names_boxes else found
        pixels = self._prepare(frame) if pixels is None else pixels
        return Request(pixels, frame.rgb.shape[:2], given, state)

    def _graph_and_ranked(
        self, frame: Frame, relations: Relations, boxes_in_file: bool = False
    ) -> tuple[SceneGraph, SceneGraph]:
        """`frame` is as it came, before any detector saw it."""
        runtime = self._runtime_of(frame)
        builder = self._graphs(runtime)
        ranked = builder.ranked(relations)
        # Names that come with each frame say nothing of those that the next may bring.
        any_name = self._detects_any_name if frame.detections is None else not boxes_in_file
        if self._names_boxes:
            ranked = replace(ranked, classes=tuple(runtime.vocabulary.thing_classes))
        elif any_name:
            ranked = replace(ranked, classes=None)
        ranked = replace(
            ranked, file_name=frame.file_name, frame_id=frame.frame_id, time=frame.time
        )
        given = frame.detections is not None or self.detector is not None
        return builder.threshold(given).apply(ranked), ranked


class Stream:
    """One video in progress: DDS's temporal state, the entities' ids, and the recent relations."""

    def __init__(self, predictor: Predictor, is_video: bool = True) -> None:
        self._predictor, self._is_video = predictor, is_video
        self._tracker, self._count = Tracker(), 0
        self.interrupt()

    def interrupt(self) -> None:
        """After a break in the video. Nothing carries over, and no id is used again."""
        self._state, self._smoother = None, Smoother()
        self._tracker.lose_all()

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

    def advance(
        self, frame: Frame, pixels: Any, boxes_in_file: bool = False
    ) -> tuple[Frame, Relations, SceneGraph, SceneGraph]:
        """The fields of a `Prediction` that follow its clip."""
        predictor = self._predictor
        detected = predictor._detected(frame)
        request = predictor._request(detected, pixels, self._state)
        [(relations, self._state)] = predictor._runtime_of(frame)([request])
        graph, ranked = predictor._graph_and_ranked(frame, relations, boxes_in_file)
        if self._is_video:
            if relations.detections.track_ids is None:
                graph = self._tracker.update(graph)
            ranked = graph = self._smoother.update(graph, request.given is not None)
        return detected, relations, graph, ranked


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
