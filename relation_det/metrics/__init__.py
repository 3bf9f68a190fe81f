"""Scoring protocols, on NumPy alone."""

from relation_det.metrics.analysis import analyze
from relation_det.metrics.evaluation import Accumulator, evaluate
from relation_det.metrics.protocols import PROTOCOLS
from relation_det.utils.errors import InputError

__all__ = ["PROTOCOLS", "Accumulator", "InputError", "analyze", "evaluate"]
