"""Which files in a folder are ours and unchanged. Every command writes through this."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from relation_det.utils.errors import InputError
from relation_det.utils.files import PARTIAL_FILES, AnyPath, atomic_write, user_path

LEDGER, LOCK = ".relation_det_files", ".relation_det_lock"


class _Entry(msgspec.Struct, array_like=True):
    """A line of the ledger: a file as we left it."""

    name: str
    size: int
    modified: int
    checksum: int | None = None  # recognises a copy, which has a new time
    is_log: bool = False  # may have grown since

    @classmethod
    def of(cls, name: str, file: Path, is_log: bool = False) -> "_Entry":
        status = file.stat()
        return cls(
            name, status.st_size, status.st_mtime_ns, _checksum(file, status.st_size), is_log
        )

    def describes(self, file: Path) -> bool:
        if file.is_symlink() or not file.is_file():
            return False
        status = file.stat()
        if (status.st_size, status.st_mtime_ns) == (self.size, self.modified):
            return True
        fits = status.st_size >= self.size if self.is_log else status.st_size == self.size
        return fits and _checksum(file, self.size) == self.checksum


def _checksum(path: Path, size: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(min(size - file.tell(), 2**20)):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


class OutputFolder:
    """Replaces and deletes only files that it wrote, and that nobody has changed since.

    Names are paths below the folder, with "/". Making one changes nothing on disk.
    """

    def __init__(self, path: AnyPath, setting: str = "--output") -> None:
        """`setting` is what users change to choose another place."""
        self.path, self._setting = user_path(path), setting
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give {setting} a folder.")
        self._read_ledger()

    def _read_ledger(self) -> None:
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        ledger = self.path / LEDGER
        for line in ledger.read_bytes().splitlines() if ledger.is_file() else []:
            with suppress(ValueError):  # a line that was cut short
                entry = msgspec.json.decode(line, type=_Entry)
                self._entries[entry.name].append(entry)

    def has_written(self, name: str) -> bool:
        """Whatever has become of the file since."""
        return name in self._entries

    def _entry_of(self, name: str) -> _Entry | None:
        entries = reversed(self._entries.get(name, ()))
        return next((entry for entry in entries if entry.describes(self.path / name)), None)

    def owns(self, name: str) -> bool:
        return self._entry_of(name) is not None

    def own_files(self) -> dict[str, Path]:
        """Name -> real path. A ledger that came with a folder cannot claim what lies outside it."""
        root = Path(os.path.realpath(self.path))
        real = {
            name: Path(os.path.realpath(root / name)) for name in self._entries if self.owns(name)
        }
        return {name: path for name, path in real.items() if path.is_relative_to(root)}

    def require_free(self, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
        """Raises unless these files can be written at no loss, or if an input is a result."""
        for name in names:
            if os.path.lexists(self.path / name) and not self.owns(name):
                raise InputError(
                    f"{self.path / name} is in the way: it was not written by relation-det, or has "
                    f"changed since. Move it, or choose another {self._setting}."
                )
        earlier: set[Path] | None = None
        for source in inputs if self._entries else ():
            earlier = set(self.own_files().values()) if earlier is None else earlier
            if Path(os.path.realpath(source)) in earlier:
                raise InputError(
                    f"{source} is an input, and among the earlier results that this run "
                    f"would replace. Choose another {self._setting}."
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other runs out until the block ends. Clears what a killed one left half done."""
        import filelock

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another run is writing to {self.path}. Let it end, or choose another "
                f"{self._setting}."
            ) from None
        with held:
            self._read_ledger()
            for folder in {self.path, *((self.path / name).parent for name in self._entries)}:
                if folder.resolve().is_relative_to(self.path.resolve()):
                    for partial in folder.glob(PARTIAL_FILES):
                        partial.unlink()
            yield

    def remove(self, is_stale: Callable[[str], bool]) -> None:
        """Deletes those of our files whose names are stale."""
        for name in filter(is_stale, list(self._entries)):
            path = self.path / name
            if self.owns(name) and path.resolve().is_relative_to(self.path.resolve()):
                path.unlink()
            if not os.path.lexists(path):
                del self._entries[name]
        with atomic_write(self.path / LEDGER) as ledger:
            for entries in self._entries.values():
                ledger.writelines(msgspec.json.encode(entry) + b"\n" for entry in entries[-2:])

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        def record(finished: Path) -> None:
            if os.path.lexists(self.path / name) and not self.owns(name):
                self._read_ledger()  # another of our runs may have written it meanwhile
                self.require_free([name])
            self._record(_Entry.of(name, finished))

        # Recorded before it is in place, so that a kill never leaves a file of ours unrecorded.
        with atomic_write(self.path / name, record) as file:
            yield file

    @contextmanager
    def open_in_place(self, name: str) -> Iterator[BinaryIO]:
        """For a file that others read while it grows, and that must outlast a kill."""
        self.require_free([name])
        (self.path / name).unlink(missing_ok=True)
        self.adopt(name, is_log=True)
        with (self.path / name).open("wb") as file:
            yield file
        if (self.path / name).exists():
            self.adopt(name)

    def write(self, name: str, data: bytes) -> None:
        with self.open(name) as file:
            file.write(data)

    def adopt(self, name: str, is_log: bool = False) -> None:
        """Records a file of ours that was written by other means. A log is made if it is absent."""
        if is_log and not (self.path / name).exists():
            (self.path / name).touch()
        self._entries.pop(name, None)
        self._record(_Entry.of(name, self.path / name, is_log))

    def _record(self, entry: _Entry) -> None:
        self._entries[entry.name].append(entry)
        with (self.path / LEDGER).open("ab") as ledger:
            ledger.write(msgspec.json.encode(entry) + b"\n")


def output_file(path: AnyPath) -> tuple[OutputFolder, str]:
    """The folder and name of a command's only output, once it is known to be free."""
    folder, name = OutputFolder(user_path(path).parent), user_path(path).name
    folder.require_free([name])
    return folder, name
