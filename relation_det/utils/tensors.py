"""Taking other libraries' arrays without importing them."""

from typing import Any

import numpy as np


def to_numpy(values: Any) -> np.ndarray:
    """From a list, an array, a tensor on any device or Detectron2's `Boxes`."""
    if type(values) is np.ndarray:
        return values
    values = getattr(values, "tensor", values)
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values  # NumPy has no bfloat16
    return np.asarray(values)
