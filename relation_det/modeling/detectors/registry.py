"""What a detector is, and finding the one that a user means."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from detectron2.utils.registry import Registry

from relation_det.structures import Detections
from relation_det.utils.errors import InputError

DETECTOR_REGISTRY = Registry("RELATION_DETECTOR")
MOST_DETECTIONS = 100


class DetectorOptions(NamedTuple):
    device: str
    # What a prompted detector looks for, what a detector's numbers stand for, or which to keep.
    classes: Sequence[str] | None = None
    min_score: float | None = None
    weights: str | None = None


class Detector(ABC):
    """It loads its own weights. Register a subclass, and `--detector` finds it."""

    @staticmethod
    @abstractmethod
    def takes(source: Any) -> bool:
        """Whether this is the kind of detector that `source` names."""

    @abstractmethod
    def __init__(self, source: Any, options: DetectorOptions) -> None: ...

    @abstractmethod
    def __call__(self, rgb: np.ndarray) -> Detections:
        """The confident detections in an (H, W, 3) uint8 picture, in its pixels."""


def build_detector(source: Any, options: DetectorOptions) -> Detector:
    """Later registrations go first, so that a user's own can take over a kind of source."""
    for _, kind in reversed(list(DETECTOR_REGISTRY)):
        if kind.takes(source):
            return kind(source, options)
    raise InputError(
        f"{source}: is no detector. Give a name on the model hub, the folder of a transformers "
        "model, or a Detectron2 config."
    )


def most_confident(found: Detections, min_score: float) -> Detections:
    order = np.argsort(-found.scores, kind="stable")[:MOST_DETECTIONS]
    return found.take(order[found.scores[order] >= min_score])
