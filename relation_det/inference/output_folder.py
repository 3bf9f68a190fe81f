"""A folder of results that knows which files in it are ours, and touches no others."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from relation_det.metrics.errors import InputError
from relation_det.metrics.files import atomic_write

# One line for each file written: its name, size and time of last change.
LEDGER = ".relation_det_files"


def written_files(folder: Path) -> set[Path]:
    """The real paths of the files that we wrote into a folder and nobody has changed since."""
    root, ledger = folder.resolve(), folder / LEDGER
    ours = set()
    for line in ledger.read_bytes().splitlines() if ledger.is_file() else []:
        try:
            name, *stamp = msgspec.json.decode(line, type=tuple[str, int, int])
            path = (root / name).resolve()
            if path.is_relative_to(root) and _stamp(path) == stamp:
                ours.add(path)
        except (OSError, ValueError):
            continue  # the file is gone, or the line was cut short
    return ours


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


class OutputFolder:
    def __init__(self, path: str | os.PathLike, names: Iterable[str], inputs: Iterable[Path]):
        """Check that the files `names` can be written at no loss to the user. Changes nothing."""
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --output a folder.")
        self._earlier = written_files(self.path)
        if self._earlier:
            for source in inputs:
                if source.resolve() in self._earlier:
                    raise InputError(
                        f"{source} is an input, and among the earlier results that this run "
                        "would replace. Choose another --output."
                    )
        for target in (self.path / name for name in names):
            if os.path.lexists(target) and target.resolve() not in self._earlier:
                raise InputError(
                    f"{target} is in the way: it was not written by relation-det, or has changed "
                    "since. Move it, or choose another --output."
                )

    def clear(self, names: Collection[str]) -> None:
        """Remove earlier results, so that none is mistaken for a new one: our files that have one
        of these names, or lie in a subfolder that has."""
        root, kept = self.path.resolve(), []
        for path in self._earlier:
            name = path.relative_to(root)
            if name.parts[0] in names:
                path.unlink(missing_ok=True)
            else:
                kept.append(self._ledger_line(name.as_posix()))
        with atomic_write(self.path / LEDGER) as ledger:
            ledger.writelines(kept)

    def _ledger_line(self, name: str) -> bytes:
        return msgspec.json.encode([name, *_stamp(self.path / name)]) + b"\n"

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        with atomic_write(self.path / name) as file:
            yield file
        with (self.path / LEDGER).open("ab") as ledger:
            ledger.write(self._ledger_line(name))

    def write(self, name: str, data: bytes) -> None:
        with self.open(name) as file:
            file.write(data)

    @contextmanager
    def json_list(self, name: str, before: bytes = b"", after: bytes = b"") -> Iterator["JsonList"]:
        """A JSON list that is written as it grows, between two pieces of other text."""
        with self.open(name) as file:
            file.write(before + b"[")
            yield JsonList(file)
            file.write(b"\n]" + after + b"\n")


class JsonList:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b"\n"

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self._file.write(self._separator + msgspec.json.encode(item))
            self._separator = b",\n"
