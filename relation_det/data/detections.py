"""Detections from what programs hold: lists, arrays, tensors and Detectron2's `Instances`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from relation_det.metrics.box_conventions import wrong_convention
from relation_det.structures import UNNAMED, Detections, to_numpy
from relation_det.utils.errors import InputError


def as_detections(
    size: tuple[int, int],
    boxes: Any,
    classes: Any = None,
    scores: Any = None,
    track_ids: Any = None,
) -> Detections:
    """For a picture of `size` (height, width); `Predictor.__call__` says what each may be."""
    if isinstance(boxes, Detections):
        return boxes
    if hasattr(boxes, "get_fields"):
        return _from_instances(size, boxes, classes)
    corners = _numbers(boxes, "boxes")
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
        raise InputError(f"boxes: must be rows of [x1, y1, x2, y2], not of shape {corners.shape}.")
    corners = corners.reshape(-1, 4)
    for at in np.flatnonzero((corners[:, 2:] < corners[:, :2]).any(axis=1))[:1]:
        raise InputError(f"boxes: box {at} (from 0) ends before it starts. Give [x1, y1, x2, y2].")
    if problem := wrong_convention(corners, np.tile(size[::-1], (len(corners), 1))):
        raise InputError(f"boxes: {problem}")
    names = [None] * len(corners) if classes is None else classes
    if isinstance(names, str) or not all(name is None or isinstance(name, str) for name in names):
        raise InputError('classes: must be a name for each box, such as ["person", "helmet"].')
    position = {name: at for at, name in enumerate(dict.fromkeys(filter(None, names)))}
    return Detections(
        corners,
        np.ones(len(corners)) if scores is None else _numbers(scores, "scores"),
        np.array([position.get(name, UNNAMED) for name in names], int),
        list(map(str, position)),
        None if track_ids is None else _numbers(track_ids, "track_ids").astype(int),
    ).checked("boxes")


class FunctionOfPictures:
    """A user's callable as a detector. `names` name the classes where it only numbers them."""

    def __init__(
        self, function: Callable, names: Sequence[str] | None, min_score: float | None
    ) -> None:
        self._detect, self._names, self._min_score = function, names, min_score or 0
        # Detectron2's DefaultPredictor takes BGR, and knows its classes.
        self._takes_bgr = hasattr(function, "input_format")
        if self._takes_bgr and not self._names:
            self._names = getattr(getattr(function, "metadata", None), "thing_classes", None)

    def __call__(self, rgb: np.ndarray) -> Detections:
        output = self._detect(rgb[:, :, ::-1] if self._takes_bgr else rgb)
        found = from_detector(rgb.shape[:2], output, self._names)
        return found.take(np.flatnonzero(found.scores >= self._min_score))


def from_detector(size: tuple[int, int], found: Any, names: Sequence[str] | None) -> Detections:
    """What a user's callable returned. `names` name the classes where it only numbers them."""
    if isinstance(found, Mapping) and "instances" in found:
        found = found["instances"]
    if isinstance(found, Detections) or hasattr(found, "get_fields"):
        return as_detections(size, found, names)
    if isinstance(found, Mapping) and "boxes" in found:
        classes = found.get("classes", found.get("labels"))
        found = found["boxes"], classes, found.get("scores"), found.get("track_ids")
    if not isinstance(found, tuple | list) or not 2 <= len(found) <= 4:
        raise InputError(
            "a detector must return (boxes, classes), (boxes, classes, scores), a dict with those "
            "keys, or Detectron2's Instances."
        )
    boxes, classes, *rest = found
    if classes is not None and len(classes) and not isinstance(classes[0], str):
        classes = _named(classes, names)
    return as_detections(size, boxes, classes, *rest)


def _from_instances(
    size: tuple[int, int], instances: Any, names: Sequence[str] | None
) -> Detections:
    fields = instances.get_fields()
    prefix = "pred" if "pred_boxes" in fields else "gt"
    if f"{prefix}_boxes" not in fields:
        raise InputError("boxes: these Instances have neither pred_boxes nor gt_boxes.")
    scale = np.divide(size, instances.image_size)[::-1]
    boxes = to_numpy(fields[f"{prefix}_boxes"]) * np.tile(scale, 2)
    classes = fields.get(f"{prefix}_classes")
    classes = None if classes is None else _named(classes, names)
    return as_detections(size, boxes, classes, fields.get("scores"), fields.get("ID"))


def _named(numbers: Any, names: Sequence[str] | None) -> list[str]:
    labels = _numbers(numbers, "classes").astype(int).tolist()
    if labels and (not names or not 0 <= min(labels) <= max(labels) < len(names)):
        raise InputError(
            f"classes: the boxes have class numbers up to {max(labels)}. Give all the detector's "
            "class names, in its order, as `classes`."
        )
    return [(names or ())[label] for label in labels]


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        return to_numpy(values).astype(float)
    except (ValueError, TypeError):
        raise InputError(f"{name}: must be numbers, as a list, an array or a tensor.") from None
