"""Reading JSON with messages that a user can act on, and writing files whole or not at all."""

import codecs
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from relation_det.metrics.errors import InputError

MAX_FILE_BYTES = 16 * 2**30
_NOT_FINITE = re.compile(rb"NaN|-?Infinity")


class JsonText(NamedTuple):
    """JSON that is not parsed yet, and what messages call it."""

    name: str
    data: bytes

    def decode(self, type: Any = Any) -> Any:
        """Parse and check against `type`. Lossless spellings pass, such as 3.0 or "3" for 3."""
        try:
            return msgspec.json.decode(self.data, type=type, strict=False)
        except msgspec.ValidationError as error:
            problem = _in_plain_words(error)
        except RecursionError:
            problem = "lists or objects are nested too deeply to be real data."
        except UnicodeDecodeError:
            problem = "the text is not UTF-8. Save it as UTF-8."
        except msgspec.DecodeError as error:
            problem = self._why_not_json(error, type)
        raise InputError(f"{self.name}: {problem}")

    def _why_not_json(self, error: msgspec.DecodeError, type: Any) -> str:
        if not self.data.strip():
            return "the file is empty."
        if self.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "the text is UTF-16. Save it as UTF-8."
        if self.data.startswith((b"\x1f\x8b", b"PK")):
            return "the file is compressed. Unpack it first."
        at_byte = re.search(r"\(byte (\d+)\)", str(error))
        if not at_byte:
            return f"the file is cut off after {len(self.data):,} bytes. Write or copy it again."
        offset = int(at_byte[1])
        line = self.data.count(b"\n", 0, offset) + 1
        if number := _NOT_FINITE.match(self.data, offset):
            place = self._place_of_not_finite(type) or f"line {line}"
            return f"{place} is {number[0].decode()}. Every number must be finite."
        if "trailing characters" in str(error):
            return f"more text follows the JSON value, on line {line}. Write one list or object."
        found = self.data[offset : offset + 20].decode(errors="replace")
        return f"line {line}, at {found!r}: {error}."

    def _place_of_not_finite(self, type: Any) -> str | None:
        # Python writes NaN, which is not JSON. With a null there, the parser names the record.
        try:
            msgspec.json.decode(_NOT_FINITE.sub(b"null", self.data), type=type, strict=False)
        except (ValueError, RecursionError) as error:
            if "got `null`" in str(error):
                return _split_place(error)[0]
        return None


def _split_place(error: Exception) -> tuple[str, str]:
    problem, _, path = str(error).partition(" - at `$")
    place = path.rstrip("`").lstrip(".")
    return (f"row {place}" if place.startswith("[") else place), problem


def _in_plain_words(error: msgspec.ValidationError) -> str:
    place, problem = _split_place(error)
    if "`float`, got `null`" in problem:
        problem = "null, NaN or infinite. Every number must be finite"
    elif re.search(r"bbox\[[23]\]$", place) and ">= 0" in problem:
        problem = "negative size. A box is [x, y, width, height]"
    elif "score" in place and ">= 0" in problem:
        problem = "negative or NaN. Give probabilities, not logits"
    return f"{place}: {problem}." if place else f"{problem}."


def json_text(source: Any, name: str = "input") -> JsonText:
    """The text of a file, or of a loaded object (called `name`), which may hold arrays."""
    if isinstance(source, JsonText):
        return source
    if not isinstance(source, str | os.PathLike):
        try:
            return JsonText(name, msgspec.json.encode(source, enc_hook=_as_list))
        except (TypeError, RecursionError) as error:
            raise InputError(f"{name}: {error}") from None
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**30} GiB.")
    return JsonText(str(path), path.read_bytes().removeprefix(codecs.BOM_UTF8))


def _as_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not a list, dict, number or array.")
    return value.tolist()


def read_json(path: str | os.PathLike, type: Any = Any) -> Any:
    """A UTF-8 JSON file as `type`. Anything else raises `InputError`."""
    return json_text(path).decode(type)


@contextmanager
def atomic_write(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only once the block ends well. Makes missing folders."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"{target}: exists and is not a file. Choose another output name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
