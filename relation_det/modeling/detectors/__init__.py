"""Other people's object detectors, behind one interface."""

from relation_det.modeling.detectors import detectron2_model, function, transformers_model
from relation_det.modeling.detectors.registry import (
    DETECTOR_REGISTRY,
    Detector,
    DetectorOptions,
    build_detector,
)

__all__ = [
    "DETECTOR_REGISTRY",
    "Detector",
    "DetectorOptions",
    "build_detector",
    "detectron2_model",
    "function",
    "transformers_model",
]
