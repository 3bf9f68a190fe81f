"""A model's pairs as prediction rows, without the triplets that no protocol would rank."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array, best_first
from relation_det.metrics.protocols import PROTOCOLS
from relation_det.metrics.recall import RecallProtocol
from relation_det.metrics.schema import Entity, PredictionRow
from relation_det.metrics.selection import MAX_RANK, Groups, graph_constraint, ranked
from relation_det.structures import Detections, Relations
from relation_det.utils.errors import InputError

BOX_DECIMALS = 6
GIVEN_DECIMALS = 10  # undoes only the error of adding and subtracting a width
_SELECTIONS = {
    constraint.selection
    for protocol in PROTOCOLS.values()
    if isinstance(protocol, RecallProtocol)
    for constraint in protocol.constraints
}


def prediction_rows(
    relations: Relations,
    image_id: int,
    thing_ids: Sequence[int | None],
    predicate_ids: Sequence[int | None],
    predicate_groups: Sequence[str | None] = (),
    scored_triplets: Sequence[tuple[int, int, int]] | Array | None = (),
    given: bool = False,
) -> list[PredictionRow]:
    """Rows that score exactly as all of a model's triplets would.

    They hold the image's best 100 triplets under each recall protocol's rule, and every triplet of
    a scored class, since average precision has no limit an image. Of given boxes, they also hold
    each pair's best predicate.

    Args:
        thing_ids, predicate_ids: the id to write for each class; None drops it.
        predicate_groups: the group of each of the model's predicates, if they have groups.
        scored_triplets: the (subject, predicate, object) ids that an AP protocol scores; None: all.
        given: the boxes were given, even if the detections are not distinct.
    """
    if not len(relations):
        return []
    subjects, objects = (_Entities(relations.detections, rows) for rows in relations.pairs.T)
    scores = relations.predicate_scores
    _check(scores, subjects, objects, len(thing_ids), len(predicate_ids), image_id)
    things, has_thing = _ids(thing_ids)
    predicates, has_predicate = _ids(predicate_ids)

    is_predicted = (scores > 0) & has_predicate
    is_predicted &= (has_thing[subjects.classes] & has_thing[objects.classes])[:, None]
    row, predicate = np.nonzero(is_predicted)
    own_score = scores[is_predicted]
    groups = Groups.named(predicate_groups or [None] * len(predicate_ids))
    pair_scores = subjects.scores * objects.scores
    is_kept = _could_be_ranked(row, predicate, own_score, pair_scores, groups)
    if given or relations.detections.are_distinct:
        # Predicate detection may ask for any pair, and PredCls ignores the boxes' scores.
        is_kept |= graph_constraint(row, predicate, own_score, groups)
        if (pair_scores != 1).any():
            is_kept |= _could_be_ranked(row, predicate, own_score, np.ones(len(scores)), groups)
    classes = things[subjects.classes], things[objects.classes]
    is_kept |= _is_scored(*classes, predicates, scored_triplets)[is_predicted]

    kept = np.flatnonzero(is_kept)
    kept = kept[best_first(own_score[kept], row[kept])]
    rows, starts = np.unique(row[kept], return_index=True)
    ids, values = predicates[predicate[kept]].tolist(), own_score[kept].tolist()
    spans = map(slice, starts.tolist(), [*starts[1:].tolist(), len(kept)])
    return [
        PredictionRow(int(image_id), subject, object, ids[span], values[span])
        for subject, object, span in zip(
            subjects.records(rows, things), objects.records(rows, things), spans, strict=True
        )
    ]


class _Entities:
    def __init__(self, detections: Detections, rows: Array):
        self.boxes, self.classes = detections.boxes[rows], detections.labels[rows]
        self.scores = detections.scores[rows]
        self._decimals = GIVEN_DECIMALS if detections.are_distinct else BOX_DECIMALS

    def records(self, rows: Array, ids: Array) -> list[Entity]:
        corners = self.boxes[rows].round(self._decimals)
        sizes = np.maximum(corners[:, 2:] - corners[:, :2], 0).round(self._decimals)
        boxes = map(tuple, np.hstack([corners[:, :2], sizes]).tolist())
        return list(
            map(Entity, boxes, ids[self.classes[rows]].tolist(), self.scores[rows].tolist())
        )


def _ids(ids: Sequence[int | None]) -> tuple[Array, Array]:
    return np.array([id or 0 for id in ids], np.int64), np.array([id is not None for id in ids])


def _check(
    scores: Array, subjects: _Entities, objects: _Entities, things: int, predicates: int, image: int
) -> None:
    classes = np.concatenate([subjects.classes, objects.classes])
    if scores.shape[1] != predicates or classes.min() < 0 or classes.max() >= things:
        raise InputError(
            f"image {image}: the model gives {scores.shape[1]} predicates and object classes "
            f"{classes.min()} to {classes.max()}, but the data has {predicates} predicates and "
            f"{things} object classes. Give the model's vocabulary, to match them by name."
        )
    all_scores = np.concatenate([scores.ravel(), subjects.scores, objects.scores])
    numbers = all_scores, subjects.boxes, objects.boxes
    if not all(np.isfinite(array).all() for array in numbers) or all_scores.min() < 0:
        raise InputError(
            f"image {image}: the model gave a NaN, an infinity or a negative score. "
            "Scores must be probabilities, not logits; or training has diverged."
        )


def _could_be_ranked(
    row: Array, predicate: Array, score: Array, pair_scores: Array, groups: Groups
) -> Array:
    one_image = np.zeros_like(row)
    order = best_first(pair_scores[row] * score, one_image)
    is_kept = np.zeros(len(row), bool)
    for select in _SELECTIONS if len(row) else ():
        is_kept[ranked(order, select(row, predicate, score, groups), one_image, MAX_RANK)[0]] = True
    return is_kept


def _is_scored(subjects: Array, objects: Array, predicates: Array, scored: Any) -> Array:
    """(pairs, predicates): whether the triplet's three ids are among the scored ones."""
    if scored is None:
        return np.ones((len(subjects), len(predicates)), bool)
    subject, predicate, object = np.array(scored, np.int64).reshape(-1, 3).T
    pair, type = np.nonzero((subjects[:, None] == subject) & (objects[:, None] == object))
    match, column = np.nonzero(predicate[type, None] == predicates)
    is_scored = np.zeros((len(subjects), len(predicates)), bool)
    is_scored[pair[match], column] = True
    return is_scored
