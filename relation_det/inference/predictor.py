"""Scene graphs from a checkpoint alone."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.structures import Instances
from PIL import Image

from relation_det.data.mapper import prepare_picture
from relation_det.data.pictures import read_picture, to_rgb, upright
from relation_det.inference.graph import SceneGraph
from relation_det.inference.inputs import Clip, Frame, Source, find_inputs
from relation_det.inference.merging import build_graph
from relation_det.inference.settings import FPS, MAX_RELATIONS, check_settings
from relation_det.inference.tracking import Tracker
from relation_det.modeling.attention_maps import attention_maps
from relation_det.modeling.hardware import compile_encoders, mixed_precision_type, without_tf32
from relation_det.utils.errors import InputError
from relation_det.utils.files import printable, user_path

type Picture = Source | np.ndarray | Image.Image


class Prediction(NamedTuple):
    clip: Clip
    frame: Frame
    pairs: Instances  # the model's ranked "relations"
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
    ) -> None:
        check_settings(short_side, min_score, max_relations, fps)
        from relation_det.modeling import load_model

        self.model = load_model(weights, device)
        if compile:
            compile_encoders(self.model)
        self.vocabulary = self.model.vocabulary
        self.min_score, self.max_relations, self.fps = min_score, max_relations, fps
        self._cfg = self.model.cfg.clone()
        mixed = self._cfg.SOLVER.AMP.ENABLED and not float32
        self._dtype = mixed_precision_type(self.model.device) if mixed else None
        if short_side is not None:
            self._cfg.defrost()
            sizes = self._cfg.INPUT
            scale = short_side / (sizes.MIN_SIZE_TEST or short_side)  # 0 means "never resize"
            sizes.MAX_SIZE_TEST = round(sizes.MAX_SIZE_TEST * scale)
            sizes.MIN_SIZE_TEST = short_side

    def __call__(self, source: Picture) -> Any:
        """The `SceneGraph` of a photo, RGB array or PIL image; or a list of graphs, for a folder,
        a video or an annotation file."""
        if not isinstance(source, str | os.PathLike):
            return self._predict(self._prepare(_as_frame(source).rgb))[1]
        clips, dataset, *_ = find_inputs([source])
        graphs = [prediction.graph for prediction in self.run(clips)]
        is_photo = not (dataset or user_path(source).is_dir() or clips[0].is_video)
        return graphs[0] if is_photo else graphs

    def iterate(
        self, *sources: Source, on_error: Callable[[InputError], None] | None = None
    ) -> Iterator[SceneGraph]:
        """One graph at a time, in constant memory. An unreadable file raises `InputError`; or it
        is skipped, if there is an `on_error` to pass the error to."""
        predictions = self.run(find_inputs(sources).clips, on_error)
        return (prediction.graph for prediction in predictions)

    def stream(self) -> "Stream":
        """A callable for live frames. Use a new one for each video or camera."""
        return Stream(self)

    def attention(self, picture: Picture) -> dict[str, torch.Tensor]:
        """The decoders' attention by role, (layers, pairs, h, w); index with `relation.pair`."""
        return attention_maps(self.model, self._prepare(_as_frame(picture).rgb))

    def run(
        self, clips: Iterable[Clip], on_error: Callable[[InputError], None] | None = None
    ) -> Iterator[Prediction]:
        """Everything known about each frame. Frames never share a padded batch, so a result does
        not depend on its neighbours in a folder."""
        prepared = (
            (clip, frame, {} if isinstance(frame, InputError) else self._prepare(frame.rgb))
            for clip in clips
            for frame in clip.read(self.fps)
        )
        current, stream = None, self.stream()
        for clip, frame, model_input in _read_ahead(prepared):
            if isinstance(frame, InputError):
                if on_error is None:
                    raise frame
                on_error(frame)
                continue
            if clip is not current:
                current, stream = clip, self.stream()
            yield Prediction(clip, frame, *stream.advance(frame, model_input))

    def _prepare(self, rgb: np.ndarray) -> dict[str, Any]:
        return prepare_picture(self._cfg, rgb)

    def _predict(self, model_input: dict[str, Any]) -> tuple[dict[str, Any], SceneGraph]:
        precision = (
            torch.autocast(self.model.device.type, self._dtype) if self._dtype else without_tf32()
        )
        with torch.no_grad(), precision:
            [output] = self.model([model_input])
        graph = build_graph(
            output["relations"], self.vocabulary, self.min_score, self.max_relations
        )
        return output, graph


class Stream:
    """One video in progress: DDS's temporal state, and the entities' ids."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._state: dict[str, Any] = {}
        self._tracker = Tracker()
        self._count = 0

    def __call__(self, picture: Picture, time: float | None = None) -> SceneGraph:
        """The graph of the next frame, which is shown at `time` seconds."""
        frame = _as_frame(picture)._replace(frame_id=self._count + 1, time=time)
        return self.advance(frame, self._predictor._prepare(frame.rgb))[1]

    def advance(self, frame: Frame, model_input: dict[str, Any]) -> tuple[Instances, SceneGraph]:
        output, graph = self._predictor._predict({**model_input, **self._state})
        self._state = {"state": output["state"]} if "state" in output else {}
        self._count += 1
        graph = replace(graph, file_name=frame.file_name, frame_id=frame.frame_id, time=frame.time)
        return output["relations"], self._tracker.update(graph)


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
