"""Scoring protocols, on NumPy alone."""

from relation_det.metrics.analysis import analyze
from relation_det.metrics.errors import InputError
from relation_det.metrics.protocols import PROTOCOLS
from relation_det.metrics.scoring import Accumulator, evaluate

__all__ = ["PROTOCOLS", "Accumulator", "InputError", "analyze", "evaluate"]
