"""Any callable as a detector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relation_det.modeling.detectors.conversion import from_detector
from relation_det.modeling.detectors.registry import DETECTOR_REGISTRY, Detector, DetectorOptions
from relation_det.structures import Detections


@DETECTOR_REGISTRY.register()
class FunctionDetector(Detector):
    @staticmethod
    def takes(source: Any) -> bool:
        return callable(source)

    def __init__(self, source: Callable[[np.ndarray], Any], options: DetectorOptions) -> None:
        self._detect, self._names, self._min_score = source, options.classes, options.min_score or 0
        # Detectron2's DefaultPredictor takes BGR, and knows its classes.
        self._takes_bgr = hasattr(source, "input_format")
        if self._takes_bgr and not self._names:
            self._names = getattr(getattr(source, "metadata", None), "thing_classes", None)

    def __call__(self, rgb: np.ndarray) -> Detections:
        output = self._detect(rgb[:, :, ::-1] if self._takes_bgr else rgb)
        found = from_detector(rgb.shape[:2], output, self._names)
        return found.take(np.flatnonzero(found.scores >= self._min_score))
