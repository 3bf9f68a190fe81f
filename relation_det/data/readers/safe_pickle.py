"""Pickles of plain data and numeric arrays, opened without running code.

NumPy's own constructors are never called: a crafted object array can make them follow any pointer.
Inert stand-ins keep the bytes instead, which also spares decoding the arrays that nobody reads.
"""

import pickle
import pickletools
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from relation_det.utils.errors import InputError

_MOST_GROWTH, _MOST_NUMBERS = 4, 10_000
_OPERATIONS_CHECKED = 1_000_000  # all of a small file, for a second of a large one's time
_EXPANDS = "it expands far beyond its own size"


class _Dtype:
    __slots__ = ("code",)

    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple) -> None:
        self.code = (state[1] + self.code)[:8]  # The byte order.

    def decode(self, data: bytes | str) -> np.ndarray:
        if not re.fullmatch(r"[<>|=]?[biufU]\d{1,3}", self.code):
            raise ValueError(f"an array of type {self.code} is not plain numbers or text")
        return np.frombuffer(_as_bytes(data), self.code)


class PickledArray:
    __slots__ = ("_state",)

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: tuple) -> None:
        self._state = state[-4:]

    def numpy(self) -> np.ndarray:
        shape, dtype, fortran, data = self._state
        return dtype.decode(data).reshape(shape, order="F" if fortran else "C")

    def tolist(self) -> list:
        shape, *_, data = self._state
        if len(data) > 8 * _MOST_NUMBERS:
            raise ValueError(f"an array has over {_MOST_NUMBERS:,} numbers")
        return [] if 0 in shape else self.numpy().tolist()


def _as_bytes(data: bytes | str = b"", encoding: str = "latin1") -> bytes:
    """Protocol 2 and Python 2 store bytes as Latin-1 text."""
    return data.encode("latin1") if isinstance(data, str) else bytes(memoryview(data))


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple, order: str) -> PickledArray:
    array = PickledArray()
    array.__setstate__((shape, dtype, order == "F", data))
    return array


_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    ("_codecs", "encode"): _as_bytes,
    ("__builtin__", "bytes"): _as_bytes,
    ("builtins", "bytes"): _as_bytes,
    ("collections", "OrderedDict"): dict,
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): PickledArray,
    ("numpy.core.multiarray", "_reconstruct"): PickledArray,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: dtype.decode(data).item(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
}


class _Unpickler(pickle.Unpickler):
    """Our stand-ins copy what they are given, and a pickle can give them one value endlessly."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        super().__init__(file, encoding="latin1")
        self._room = _MOST_GROWTH * size

    def _call(self, stand_in: Callable[..., Any], arguments: tuple) -> Any:
        for argument in arguments:
            if isinstance(argument, str | bytes | bytearray | list | tuple | dict):
                self._room -= len(argument)
        if self._room < 0:
            raise pickle.UnpicklingError(_EXPANDS)
        return stand_in(*arguments)

    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("numpy._core", "numpy.core"), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is refused")
        # A fresh function, since a pickle can set attributes on whatever it is handed.
        return lambda *arguments: self._call(stand_in, arguments)


def _check_memo(file: BinaryIO, size: int) -> None:
    """The unpickler reserves memory up to the highest memo index, which takes 5 bytes to name."""
    for operation, index, _ in islice(pickletools.genops(file), _OPERATIONS_CHECKED):
        if operation.name.endswith("PUT") and isinstance(index, int) and index > size:
            raise pickle.UnpicklingError(_EXPANDS)
    file.seek(0)


def read_pickle(path: Path) -> Any:
    """The file's data, with each NumPy scalar as a number and each array as a `PickledArray`."""
    with path.open("rb") as file:
        try:
            size = path.stat().st_size
            _check_memo(file, size)
            return _Unpickler(file, size).load()
        except Exception as error:  # A damaged pickle can raise almost any type.
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise InputError(
                f"{path} is not a pickle of plain data ({cause}). Download it again."
            ) from None


def as_list(value: Any) -> list:
    """A list, tuple or array from `read_pickle`, as a list."""
    return value.tolist() if isinstance(value, PickledArray) else list(value)
