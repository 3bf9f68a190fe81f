"""Reading JSON, with messages that a user can act on."""

import codecs
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.utils.memory import memory_limit

MAX_FILE_BYTES = 16 * 2**30
SHARE_OF_MEMORY = 0.6  # the leanest reader needs 1.65 times a file's size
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
    path = json_file(source)
    return JsonText(str(path), path.read_bytes().removeprefix(codecs.BOM_UTF8))


def json_file(source: str | os.PathLike) -> Path:
    """Its path, once it is known to exist and to be within the limits."""
    path = user_path(source)
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**30} GiB.")
    if size > SHARE_OF_MEMORY * (memory := memory_limit()):
        raise InputError(
            f"{path}: its {size / 2**30:.1f} GiB cannot be read in {memory / 2**30:.1f} GiB of "
            "memory. Split it, or use a larger machine."
        )
    return path


def _as_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not a list, dict, number or array.")
    return value.tolist()


def read_json(path: str | os.PathLike, type: Any = Any) -> Any:
    """A UTF-8 JSON file as `type`. Anything else raises `InputError`."""
    return json_text(path).decode(type)


def source_name(source: Any, name: str = "input") -> str:
    """What `json_text` would call it."""
    if isinstance(source, JsonText):
        return source.name
    return str(source) if isinstance(source, str | os.PathLike) else name
