"""Paths as users type them and as others may see them, and files written whole or not at all."""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from relation_det.utils.errors import InputError

type AnyPath = str | os.PathLike[str]

PARTIAL_FILES = f".{'[0-9a-f]' * 32}.partial"


def user_path(path: AnyPath) -> Path:
    """With `~` expanded, which a shell leaves alone in quotes, after `=` and in a config."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for "~draft.json")


def printable(path: AnyPath) -> str:
    """A path as valid Unicode, which the name of a file need not be."""
    return os.fsencode(path).decode(errors="replace")


def relative_path(path: AnyPath) -> str:
    """From the working folder, for text that may end up in a file that is shared."""
    return printable(os.path.relpath(path) if Path(path).is_absolute() else path)


def path_scrubber(files: Iterable[AnyPath]) -> Callable[[str], str]:
    """Makes paths in and below these files' folders relative, in messages that will be shared."""
    folders = {Path(folder) for folder in {os.fspath(file).rpartition(os.sep)[0] for file in files}}
    tops = {
        f"{one}{os.sep}" for one in folders if one.is_absolute() and folders.isdisjoint(one.parents)
    }
    if not tops:
        return str
    pattern = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, tops))})")

    def relative(found: re.Match[str]) -> str:
        return f"{relative_path(found[0])}{os.sep}".removeprefix(f".{os.sep}")

    return lambda text: pattern.sub(relative, text)


@contextmanager
def atomic_write(
    path: AnyPath, when_whole: Callable[[Path], object] | None = None
) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only once the block ends well. Makes missing folders.

    `when_whole` gets the finished file just before it is moved into place.
    """
    target = user_path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"{target}: exists and is not a file. Choose another output name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if when_whole:
            when_whole(partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
