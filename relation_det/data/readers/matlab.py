"""MATLAB's .mat files."""

import os
import struct
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from relation_det.data.readers.common import unpacking_limit
from relation_det.data.source import Source
from relation_det.utils.errors import InputError

_HEADER_BYTES, _COMPRESSED = 128, 15


def read_variable(path: Path, name: str) -> np.ndarray:
    """One variable, unsqueezed: every value in it is an array. See `cells` and `scalar`."""
    _require_bounded(path, name)
    value = _call("loadmat", path, variable_names=[name]).get(name)
    if not isinstance(value, np.ndarray):
        raise InputError(f"{path} has no array called {name}. Download the file again.")
    return value


def variable_sizes(path: Path) -> dict[str, int]:
    return {name: int(np.prod(shape)) for name, shape, _ in _call("whosmat", path)}


def variables_of(source: Source) -> dict[str, int]:
    """Their sizes; none if it is no MATLAB file."""
    return variable_sizes(source.path) if source.start.startswith(b"MATLAB") else {}


def cells(array: np.ndarray) -> list[Any]:
    """The elements of a struct array or a cell array. A cell that holds structs gives those."""
    if array.dtype != object:
        return list(array.flat)
    return [element for cell in array.flat for element in cell.flat]


def scalar(array: np.ndarray) -> Any:
    """The one number or string in an array, as a Python value."""
    value = array.item()
    return scalar(value) if isinstance(value, np.ndarray) else value


def _require_bounded(path: Path, name: str) -> None:
    """Inflates the variable without keeping it, since SciPy would keep all of it."""
    limit = unpacking_limit(path)
    sizes = variable_sizes(path)
    size = sizes.get(name, 0)
    with path.open("rb") as file, suppress(zlib.error, struct.error):  # SciPy names damage
        tag = "<II" if file.read(_HEADER_BYTES).endswith(b"IM") else ">II"
        for variable in sizes:
            kind, length = struct.unpack(tag, file.read(8))
            if variable != name or kind != _COMPRESSED:
                file.seek(length, os.SEEK_CUR)
                continue
            inflater, data = zlib.decompressobj(), file.read(length)
            while size <= limit and (chunk := inflater.decompress(data, 2**22)):
                data, size = inflater.unconsumed_tail, size + len(chunk)
    if size > limit:
        raise InputError(
            f"{path}: {name} expands to over {limit // 2**20} MiB, far more than annotations need. "
            "Download the file again."
        )


def _call(function: str, path: Path, **options: Any) -> Any:
    import scipy.io

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("error", scipy.io.matlab.MatReadWarning)
            return getattr(scipy.io, function)(file, **options)
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it again with -v7.") from None
    except MemoryError:
        raise InputError(
            f"{path} expands beyond this machine's memory. Download it again."
        ) from None
    except Exception as error:  # SciPy has no one type for a damaged file.
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None
