"""A JSON list that is written as it grows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import msgspec


class JsonList:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b"\n"

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self._file.write(self._separator + msgspec.json.encode(item))
            self._separator = b",\n"


@contextmanager
def json_list(
    file: BinaryIO, before: bytes = b"", after: Callable[[], bytes] = bytes
) -> Iterator[JsonList]:
    """Between two pieces of other text."""
    file.write(before + b"[")
    yield JsonList(file)
    file.write(b"\n]" + after() + b"\n")
