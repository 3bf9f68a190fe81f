"""MATLAB's .mat files."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from relation_det.metrics.errors import InputError


def read_variable(path: Path, name: str) -> np.ndarray:
    """One variable, unsqueezed: every value in it is an array. See `cells` and `scalar`."""
    value = _call("loadmat", path, variable_names=[name]).get(name)
    if not isinstance(value, np.ndarray):
        raise InputError(f"{path} has no array called {name}. Download the file again.")
    return value


def variable_sizes(path: Path) -> dict[str, int]:
    return {name: int(np.prod(shape)) for name, shape, _ in _call("whosmat", path)}


def cells(array: np.ndarray) -> list[Any]:
    """The elements of a struct array or a cell array. A cell that holds structs gives those."""
    if array.dtype != object:
        return list(array.flat)
    return [element for cell in array.flat for element in cell.flat]


def scalar(array: np.ndarray) -> Any:
    """The one number or string in an array, as a Python value."""
    value = array.item()
    return scalar(value) if isinstance(value, np.ndarray) else value


def _call(function: str, path: Path, **options: Any) -> Any:
    import scipy.io

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("error", scipy.io.matlab.MatReadWarning)
            return getattr(scipy.io, function)(file, **options)
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it again with -v7.") from None
    except Exception as error:  # SciPy has no one type for a damaged file.
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None
