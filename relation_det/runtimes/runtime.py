"""What the predictor needs of a model, and the choice of what runs it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from relation_det.data.preprocessing import Preprocessing
from relation_det.data.vocabulary import Vocabulary
from relation_det.structures import Detections, Relations
from relation_det.weights.provenance import Provenance


class Request(NamedTuple):
    """One picture for a model."""

    pixels: np.ndarray  # (h, w, 3), as the model's `preprocessing` gave them
    size: tuple[int, int]  # the picture's own height and width, in which boxes are counted
    given: Detections | None = None
    state: Any = None  # what the frame before left


class RuntimeOptions(NamedTuple):
    device: str | None = None
    float32: bool = False
    compile: bool = False
    mixed_precision: bool = True


class Runtime(Protocol):
    device: str
    preprocessing: Preprocessing
    vocabulary: Vocabulary
    provenance: Provenance
    calibration: dict[str, Any]

    def require_mode(self, has_boxes: bool) -> None:
        """Raises `InputError` for a model that cannot take boxes, or cannot do without."""

    def __call__(self, requests: Sequence[Request]) -> list[tuple[Relations, Any]]:
        """Each picture's relations, and the state for its next frame."""

    def attention(self, request: Request) -> dict[str, Any]: ...


def is_exported(weights: str) -> bool:
    return Path(weights).suffix.lower() == ".onnx"
