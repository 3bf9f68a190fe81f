"""Scoring protocols, on NumPy alone."""

from relation_det.metrics.accumulator import Accumulator
from relation_det.metrics.analysis import analyze
from relation_det.metrics.curves import match_triplets
from relation_det.metrics.evaluation import evaluate
from relation_det.metrics.image_rows import ImageRows
from relation_det.metrics.protocols import PROTOCOLS
from relation_det.utils.errors import InputError

__all__ = [
    "PROTOCOLS",
    "Accumulator",
    "ImageRows",
    "InputError",
    "analyze",
    "evaluate",
    "match_triplets",
]
