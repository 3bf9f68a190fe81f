"""The models behind a predictor. PyTorch is imported only for those that need it."""

import copy
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from relation_det.data.detections import FunctionOfPictures
from relation_det.runtimes.exported import ExportedRuntime
from relation_det.runtimes.runtime import Runtime, RuntimeOptions, is_exported
from relation_det.structures import Detections
from relation_det.utils.files import AnyPath
from relation_det.utils.memory import collector_paused
from relation_det.utils.torch_version import require_usable_torch
from relation_det.weights.names import STARTER, STARTER_FAST, model_for_boxes


class Runtimes:
    """The starter, and an exported file, may be two models. Each is loaded when first needed."""

    def __init__(self, weights: AnyPath | None, options: RuntimeOptions) -> None:
        self.weights = STARTER if weights is None else os.fspath(weights)
        self._options, self._load = options, cache(self._loaded)
        self._is_default = weights is None

    def for_live_video(self) -> "Runtimes":
        live = copy.copy(self)  # which shares what is loaded
        live.weights = STARTER_FAST if self._is_default else self.weights
        return live

    def __call__(self, for_boxes: bool) -> Runtime:
        if is_exported(self.weights):
            return self._load(self.weights, for_boxes)
        return self._load(model_for_boxes(self.weights) if for_boxes else self.weights)

    @collector_paused()
    def _loaded(self, weights: str, for_boxes: bool = False) -> Runtime:
        if is_exported(weights):
            return ExportedRuntime(weights, self._options, for_boxes)
        require_usable_torch()
        from relation_det.runtimes.pytorch import TorchRuntime

        return TorchRuntime(weights, self._options)


def load_detector(
    source: Any,
    device: str,
    classes: Sequence[str] | None,
    min_score: float | None,
    weights: str | None,
) -> Callable[[np.ndarray], Detections]:
    # Nobody can have registered a detector without importing the registry.
    if callable(source) and "relation_det.modeling.detectors" not in sys.modules:
        return FunctionOfPictures(source, classes, min_score)
    from relation_det.modeling.detectors import DetectorOptions, build_detector

    return build_detector(source, DetectorOptions(device, classes, min_score, weights))
