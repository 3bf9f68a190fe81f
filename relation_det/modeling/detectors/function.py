"""Any callable as a detector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relation_det.data.detections import FunctionOfPictures
from relation_det.modeling.detectors.registry import DETECTOR_REGISTRY, Detector, DetectorOptions


@DETECTOR_REGISTRY.register()
class FunctionDetector(FunctionOfPictures, Detector):
    @staticmethod
    def takes(source: Any) -> bool:
        return callable(source)

    def __init__(self, source: Callable[[np.ndarray], Any], options: DetectorOptions) -> None:
        super().__init__(source, options.classes, options.min_score)
