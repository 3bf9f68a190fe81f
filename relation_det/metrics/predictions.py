"""Prediction rows as columns, read a few rows at a time so that memory stays low."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from relation_det.metrics.arrays import (
    Array,
    column,
    corner_boxes,
    flat_column,
    positions,
    ranges,
    to_array,
)
from relation_det.metrics.errors import InputError
from relation_det.metrics.files import JsonText, json_text
from relation_det.metrics.schema import PredictionRow
from relation_det.metrics.truth import Truth

# Small enough for the parsed rows to stay in the processor's cache.
CHUNK_BYTES = 2**18


class Pairs(NamedTuple):
    """One entry a row. Images and classes are positions in the truth; boxes x1, y1, x2, y2."""

    image: Array
    subject: Array
    object: Array
    subject_box: Array
    object_box: Array
    subject_score: Array
    object_score: Array
    length: Array  # how many predicates the row lists


class Predictions(NamedTuple):
    pairs: Pairs
    # One entry a triplet: the lists of all rows, end to end.
    predicate: Array
    predicate_score: Array

    def starts(self) -> Array:
        """The position of each row's first triplet."""
        return np.cumsum(self.pairs.length) - self.pairs.length

    def take(self, rows: Array, starts: Array) -> tuple["Predictions", Array]:
        """Some of the rows, and where their triplets stand here. `starts` is `self.starts()`."""
        pairs = Pairs(*(field.take(rows, axis=0) for field in self.pairs))
        triplets = ranges(starts[rows], pairs.length)
        taken = Predictions(pairs, self.predicate[triplets], self.predicate_score[triplets])
        return taken, triplets


def concatenate(parts: Sequence[Predictions]) -> Predictions:
    pairs, predicates, scores = zip(*(parts or [_columns([])]), strict=True)
    return Predictions(
        Pairs(*map(np.concatenate, zip(*pairs, strict=True))),
        np.concatenate(predicates),
        np.concatenate(scores),
    )


def read_predictions(source: Any, truth: Truth, directed: bool = False) -> Predictions:
    """From the path of a predictions file, or its loaded rows.

    With `directed`, a reversed predicate that is given object first is an error.
    """
    text = json_text(source, "predictions")
    name = text.name
    parts = [_columns(rows) for rows in _chunks(text)]
    del text  # The file's bytes are the largest thing held: free them before the columns double.
    with_ids = concatenate(parts)
    del parts
    predictions = _ids_to_positions(with_ids, truth, name)
    if directed:
        _refuse_object_first(predictions, truth, name)
    return predictions


def _chunks(text: JsonText) -> Iterator[list[PredictionRow]]:
    if re.match(rb"\s*\{", text.data):
        raise InputError(
            f"{text.name}: holds an object, but predictions are one JSON list of rows. "
            "Are the two files swapped, or is it one row a line?"
        )
    decode = msgspec.json.Decoder(list[PredictionRow], strict=False).decode
    try:
        unparsed = msgspec.json.decode(text.data, type=list[msgspec.Raw])
        step = max(1, len(unparsed) * CHUNK_BYTES // len(text.data))
        for start in range(0, len(unparsed), step):
            rows = decode(b"[%b]" % b",".join(unparsed[start : start + step]))
            _refuse_unequal_lists(rows, start, text.name)
            yield rows
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        text.decode(list[PredictionRow])  # Fails too, and names the row by its place in the file.
        raise


def _lengths(rows: list[PredictionRow], field: str) -> list[int]:
    return list(map(len, map(attrgetter(field), rows)))


def _refuse_unequal_lists(rows: list[PredictionRow], first_row: int, name: str) -> None:
    ids, scores = _lengths(rows, "predicate_ids"), _lengths(rows, "predicate_scores")
    if ids != scores:
        at = np.flatnonzero(np.not_equal(ids, scores))[0]
        raise InputError(
            f"{name}: row [{first_row + at}]: predicate_ids has length {ids[at]} but "
            f"predicate_scores has length {scores[at]}. Give one score for each id."
        )


def _columns(rows: list[PredictionRow]) -> Predictions:
    subjects, objects = [row.subject for row in rows], [row.object for row in rows]
    pairs = Pairs(
        column(rows, "image_id"),
        column(subjects, "category_id"),
        column(objects, "category_id"),
        corner_boxes(subjects, "bbox"),
        corner_boxes(objects, "bbox"),
        column(subjects, "score", "d"),
        column(objects, "score", "d"),
        to_array(_lengths(rows, "predicate_ids"), "q"),
    )
    return Predictions(
        pairs, flat_column(rows, "predicate_ids", "q"), flat_column(rows, "predicate_scores", "d")
    )


def _ids_to_positions(raw: Predictions, truth: Truth, name: str) -> Predictions:
    ids = {
        "images": truth.image_ids,
        "categories": column(truth.categories, "id"),
        "rel_categories": column(truth.predicates, "id"),
    }

    def follow(wanted: Array, field: str, table: str) -> Array:
        found = positions(ids[table], wanted)
        for at in np.flatnonzero(found < 0)[:1]:
            row = _row_of(raw, at) if table == "rel_categories" else at
            raise InputError(
                f'{name}: row [{row}]: {field} {wanted[at]} is not an id in "{table}" of '
                f"{truth.name}. Predictions must use the ground truth's ids."
            )
        return found

    pairs = raw.pairs._replace(
        image=follow(raw.pairs.image, "image_id", "images"),
        subject=follow(raw.pairs.subject, "subject category_id", "categories"),
        object=follow(raw.pairs.object, "object category_id", "categories"),
    )
    return raw._replace(pairs=pairs, predicate=follow(raw.predicate, "predicate", "rel_categories"))


def _row_of(predictions: Predictions, triplet: int) -> int:
    return int(np.searchsorted(predictions.starts(), triplet, side="right")) - 1


def _refuse_object_first(predictions: Predictions, truth: Truth, name: str) -> None:
    is_reversed = np.array([predicate.reversed for predicate in truth.predicates], bool)
    subjects = truth.relations.subject
    # Only where one class is always the subject can the order be told from the classes.
    if not is_reversed.any() or not len(subjects) or subjects.min() != subjects.max():
        return
    pairs = predictions.pairs
    is_flipped = (pairs.object == subjects[0]) & (pairs.subject != subjects[0])
    flipped = ranges(predictions.starts()[is_flipped], pairs.length[is_flipped])
    for at in flipped[is_reversed[predictions.predicate[flipped]]][:1]:
        predicate = truth.predicates[predictions.predicate[at]].name
        raise InputError(
            f"{name}: row [{_row_of(predictions, at)}]: the reversed (spatial) predicate "
            f"{predicate!r} is given object first. Give {truth.categories[subjects[0]].name!r} as "
            "the subject for every predicate: reversed ones are flipped only for display."
        )
