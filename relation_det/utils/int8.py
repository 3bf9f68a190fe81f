"""The arithmetic of static int8 quantisation, for ONNX files and for PyTorch alike.

Weights have 7 bits: a CPU without VNNI adds two products in 16 bits, where 8-bit weights overflow.
With 7, both kinds of CPU compute the same sums.
"""

from typing import NamedTuple

import numpy as np

WEIGHT_LIMIT = 63
SMOOTHING = 0.5  # SmoothQuant's alpha (Xiao et al., 2023)


class Grid(NamedTuple):
    """A byte stands for (byte - zero) * step."""

    step: float
    zero: int


def grid_spanning(low: np.ndarray, high: np.ndarray) -> Grid:
    least, most = min(low.min(), 0), max(high.max(), 1e-6)
    return Grid(step := float(most - least) / 255, round(-least / step))


def round_weights(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and the step of each output channel."""
    largest = np.abs(weight).max(tuple(range(1, weight.ndim)), keepdims=True)
    # A dead channel still has a bias, which is counted in the same steps.
    steps = largest.clip(largest.max() / 1e3 + 1e-12) / WEIGHT_LIMIT
    return np.round(weight / steps).astype(np.int8), steps.ravel()


def smoothing_for(low: np.ndarray, high: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """What to divide each input channel by, and to multiply `weights` (outputs, inputs) by.

    A transformer has a few channels far larger than the rest, so the weights take up a part of
    the difference.
    """
    of_inputs = np.maximum(high, -low)
    of_weights = np.max([np.abs(one).max(0) for one in weights], 0)
    of_inputs, of_weights = (one.clip(one.mean() / 4 + 1e-8) for one in (of_inputs, of_weights))
    return of_inputs**SMOOTHING / of_weights ** (1 - SMOOTHING)
