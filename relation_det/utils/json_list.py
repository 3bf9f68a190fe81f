"""A JSON list that is written as it grows."""

from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import msgspec


class JsonList:
    """Between two pieces of other text, of which the second may grow."""

    def __init__(
        self, file: BinaryIO, before: bytes = b"", after: Callable[[], bytes] = bytes
    ) -> None:
        self._file, self._after, self._separator = file, after, b"\n"
        file.write(before + b"[")

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self._file.write(self._separator + msgspec.json.encode(item))
            self._separator = b",\n"

    def complete(self) -> None:
        """Makes the file whole as it stands. More items may follow, and then another call."""
        end_of_items = self._file.tell()
        self._file.write(b"\n]" + self._after() + b"\n")
        self._file.flush()
        self._file.seek(end_of_items)
