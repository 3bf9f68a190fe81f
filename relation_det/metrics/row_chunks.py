"""A predictions file's rows, a few at a time, so that neither it nor they are ever held whole."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import GenericAlias
from typing import Any, BinaryIO

import msgspec

from relation_det.metrics.schema import Id, PredictionRow, Score
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import json_file, json_text, source_name

CHUNK_BYTES = 2**17  # small enough for the parsed rows to stay in the processor's cache
LONG_LIST, _LONGEST_LIST = 8, 1000  # predicates a row, for which a known length saves time
_BETWEEN_ROWS = re.compile(rb"\}\s*,\s*\{")
_Decoder = Callable[[bytes], list[PredictionRow]]
_decode: _Decoder = msgspec.json.Decoder(list[PredictionRow], strict=False).decode


def row_chunks(source: Any) -> Iterator[list[PredictionRow]]:
    """From the path of a predictions file, or its loaded rows."""
    is_path = isinstance(source, str | os.PathLike)
    source = source if is_path else json_text(source, "predictions")
    count, decode = 0, _decode
    try:
        with json_file(source).open("rb") if is_path else io.BytesIO(source.data) as file:
            for piece in _pieces(file, source_name(source)):
                try:
                    rows = decode(piece)
                except msgspec.ValidationError:
                    rows = _decode(piece)
                decode = _decoder_for_more(rows)
                count += len(rows)
                yield rows
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # A fault, which this names by its place in the file; or a cut inside some extra field.
        yield json_text(source).decode(list[PredictionRow])[count:]


def _pieces(file: BinaryIO, name: str) -> Iterator[bytes]:
    """Each parses as a list only if it was cut between two rows, so a cut needs no proof."""
    held = [file.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)]
    if re.match(rb"\s*\{", held[0]):
        raise InputError(
            f"{name}: holds an object, but predictions are one JSON list of rows. "
            "Are the two files swapped, or is it one row a line?"
        )
    while block := file.read(CHUNK_BYTES):
        if cut := _BETWEEN_ROWS.search(block):
            yield b"".join([*held, block[: cut.start() + 1], b"]"])
            held = [b"[", block[cut.end() - 1 :]]
        else:
            held.append(block)
    yield b"".join(held)


def _decoder_for_more(rows: list[PredictionRow]) -> _Decoder:
    """If these rows list equally many predicates, so will the next."""
    length = len(rows[0].predicate_ids) if rows else 0
    if LONG_LIST <= length <= _LONGEST_LIST and all(len(r.predicate_ids) == length for r in rows):
        return _of_length(length)
    return _decode


@lru_cache(8)
def _of_length(length: int) -> _Decoder:
    lists: Any = [("predicate_ids", (Id,) * length), ("predicate_scores", (Score,) * length)]
    fields = [(name, GenericAlias(tuple, items)) for name, items in lists]
    row = msgspec.defstruct("PredictionRow", fields, bases=(PredictionRow,))
    return msgspec.json.Decoder(GenericAlias(list, row), strict=False).decode
