"""Prediction rows as columns, read a few rows at a time so that memory stays low."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import batched
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array, corner_boxes, equal_lists, flatten, ranges, to_array
from relation_det.metrics.box_conventions import even_sample, wrong_convention
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.row_chunks import LONG_LIST, row_chunks
from relation_det.metrics.schema import PredictionRow
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import JsonText, source_name
from relation_det.utils.names import ids_by_name

CHUNKS_IN_A_PART = 8  # which makes the cost of each NumPy call on it small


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
    predicate: Array  # int32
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

    def rows_of(self, triplets: Array) -> Array:
        return self.pairs.length.cumsum().searchsorted(triplets, side="right")

    def only(self, triplets: Array, keep_rows: bool = False) -> "Predictions":
        """With just these triplets, which are in order. Rows that are left with none go."""
        lengths = np.bincount(self.rows_of(triplets), minlength=len(self.pairs.length))
        pairs = Pairs(*self.pairs[:-1], lengths)
        if not (keep_rows or lengths.all()):
            rows = lengths.nonzero()[0]
            pairs = Pairs(*(field.take(rows, axis=0) for field in pairs))
        return Predictions(pairs, self.predicate[triplets], self.predicate_score[triplets])


class Part(NamedTuple):
    """Consecutive rows as they were given, and where they stand in their source."""

    predictions: Predictions
    name: str
    first_row: int

    def fault(self, row: int, problem: str) -> InputError:
        return _fault(self.name, self.first_row + row, problem)


def _fault(name: str, row: int, problem: str) -> InputError:
    return InputError(f"{name}: row [{row}]: {problem}")


def unknown_id(field: str, id: int, table: str, truth: GroundTruth) -> str:
    return (
        f'{field} {id} is not an id in "{table}" of {truth.name}. '
        "Predictions must use the ground truth's ids."
    )


def concatenate(parts: Sequence[Predictions]) -> Predictions:
    pairs, predicates, scores = zip(*parts, strict=True)
    return Predictions(
        Pairs(*map(np.concatenate, zip(*pairs, strict=True))),
        np.concatenate(predicates),
        np.concatenate(scores),
    )


def json_parts(source: Any, truth: GroundTruth) -> Iterator[Part]:
    """From the path of a predictions file, or its loaded rows."""
    name, first_row = source_name(source, "predictions"), 0
    for some in batched(_chunk_columns(source, truth, name), CHUNKS_IN_A_PART):
        yield Part(columns := concatenate(some), name, first_row)
        first_row += len(columns.pairs.image)


def _chunk_columns(source: Any, truth: GroundTruth, name: str) -> Iterator[Predictions]:
    renumber, first_row = None, 0
    for rows in row_chunks(source):
        if any(map(attrgetter("predicate_names"), rows)):
            renumber = renumber or _Renumbering(truth)
            renumber(rows)
        yield _columns(rows, truth, name, first_row)
        first_row += len(rows)
        rows.clear()  # so that the next chunk reuses this one's memory


def require_pixel_boxes(pairs: Pairs, truth: GroundTruth, name: str) -> None:
    some = even_sample(len(pairs.image))
    boxes = np.concatenate([pairs.subject_box[some], pairs.object_box[some]])
    images = pairs.image[some]
    sizes = np.tile(truth.image_sizes[images], (2, 1))
    if problem := wrong_convention(boxes, sizes, not truth.box_problem(sizes_are_sure=True)):
        raise InputError(f"{name}: {problem}")


def has_names(text: JsonText) -> bool:
    return b'"predicate_names"' in text.data


class _Renumbering:
    """Gives rows that name their classes the ids that those names have in the ground truth.

    A class that it lacks is dropped, as it is when predicting on that file.
    """

    def __init__(self, truth: GroundTruth) -> None:
        self._thing, self._predicate = (
            self._lookup(truth.categories),
            self._lookup(truth.predicates),
        )
        self._any_thing = truth.categories[0].id if truth.categories else 0

    @staticmethod
    def _lookup(table: list[Any]) -> Callable[[int, str | None], int | None]:
        name_of = {entry.id: entry.name for entry in table}

        @cache
        def find(id: int, name: str | None) -> int | None:
            if name is None or name_of.get(id) == name:
                return id
            return ids_by_name([name], list(name_of.values()), list(name_of))[0]

        return find

    def __call__(self, rows: list[PredictionRow]) -> None:
        for row in rows:
            names, scores = row.predicate_names, row.predicate_scores
            if names is None or not len(names) == len(scores) == len(row.predicate_ids):
                continue
            ids = list(map(self._predicate, row.predicate_ids, names))
            for entity in row.subject, row.object:
                thing = self._thing(entity.category_id, entity.category_name)
                entity.category_id = self._any_thing if thing is None else thing
                ids = [None] * len(ids) if thing is None else ids
            row.predicate_ids = [id for id in ids if id is not None]
            if len(row.predicate_ids) < len(ids):
                row.predicate_scores = [
                    s for s, i in zip(scores, ids, strict=True) if i is not None
                ]


def _columns(
    rows: list[PredictionRow], truth: GroundTruth, name: str, first_row: int
) -> Predictions:
    def fault(row: int, problem: str) -> InputError:
        return _fault(name, first_row + row, problem)

    def follow(ids: Array, field: str, table: str, lengths: Any = 1) -> Array:
        found = truth.id_index[table](ids)
        if found.min(initial=0) < 0:
            at = found.argmin()
            row = int(np.repeat(np.arange(len(rows)), lengths)[at])
            raise fault(row, unknown_id(field, ids[at], table, truth))
        return found

    ids, scores = [row.predicate_ids for row in rows], [row.predicate_scores for row in rows]
    lengths, score_lengths = list(map(len, ids)), list(map(len, scores))
    if lengths != score_lengths:
        at = int(np.not_equal(lengths, score_lengths).argmax())
        raise fault(
            at,
            f"predicate_ids has length {lengths[at]} but predicate_scores has length "
            f"{score_lengths[at]}. Give one score for each id.",
        )
    subjects, objects = [row.subject for row in rows], [row.object for row in rows]
    pairs = Pairs(
        follow(to_array([row.image_id for row in rows], "q"), "image_id", "images"),
        follow(
            to_array([s.category_id for s in subjects], "q"), "subject category_id", "categories"
        ),
        follow(to_array([o.category_id for o in objects], "q"), "object category_id", "categories"),
        corner_boxes([subject.bbox for subject in subjects]),
        corner_boxes([object.bbox for object in objects]),
        to_array([subject.score for subject in subjects], "d"),
        to_array([object.score for object in objects], "d"),
        to_array(lengths, "q"),
    )
    predicates = follow(flatten(ids, "q"), "predicate", "rel_categories", pairs.length)
    is_dense = bool(rows) and lengths[0] >= LONG_LIST and lengths.count(lengths[0]) == len(rows)
    own_scores = equal_lists(scores, lengths[0]) if is_dense else flatten(scores, "d")
    return Predictions(pairs, predicates.astype(np.int32), own_scores)


def refuse_object_first(part: Part, truth: GroundTruth) -> None:
    is_reversed = np.array([predicate.reversed for predicate in truth.predicates], bool)
    # Only where one class is always the subject can the order be told from the classes.
    if not is_reversed.any() or (person := truth.only_subject) is None:
        return
    predictions, pairs = part.predictions, part.predictions.pairs
    is_flipped = (pairs.object == person) & (pairs.subject != person)
    flipped = ranges(predictions.starts()[is_flipped], pairs.length[is_flipped])
    predicates = predictions.predicate[flipped]
    is_wrong = is_reversed[predicates]
    for at in flipped[is_wrong][:1]:
        predicate = truth.predicates[predictions.predicate[at]].name
        raise part.fault(
            int(predictions.rows_of(at)),
            f"the reversed (spatial) predicate {predicate!r} is given object first. Give "
            f"{truth.categories[person].name!r} as the subject for every predicate: reversed ones "
            "are flipped only for display.",
        )
