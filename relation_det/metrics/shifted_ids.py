"""Telling that predictions were numbered for a list of classes that has since changed."""

import numpy as np

from relation_det.metrics.arrays import Array, find_runs, first_of_each, ranges
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.overlaps import pair_overlap
from relation_det.metrics.predictions import Predictions
from relation_det.utils.errors import InputError

_AGREEMENT = 0.8
_MOST_RELATIONS = 5000


def refuse_shifted_ids(truth: GroundTruth, predictions: Predictions, name: str) -> None:
    """For ground truth whose ids are places among its sorted names, and rows without names.

    A new class moves all later ids along. Pairs with the right boxes then nearly always have a
    neighbouring class, in a way that keeps the classes' order.
    """
    pairs, relations = predictions.pairs, truth.relations
    best = np.lexsort(
        (-predictions.predicate_score, np.repeat(np.arange(len(pairs.length)), pairs.length))
    )
    rows = np.flatnonzero(pairs.length)
    triplet = best[predictions.starts()[rows]]
    score = predictions.predicate_score[triplet] * (pairs.subject_score * pairs.object_score)[rows]
    order = np.lexsort((-score, pairs.image[rows]))
    rows, triplet = rows[order], triplet[order]

    starts, counts = find_runs(relations.image[:_MOST_RELATIONS], pairs.image[rows])
    true, at = np.repeat(np.arange(len(counts)), counts), ranges(starts, counts)
    boxes = pairs.subject_box[rows[at]], pairs.object_box[rows[at]]
    fits = pair_overlap(*boxes, relations.subject_box[true], relations.object_box[true]) >= 0.5
    first = np.flatnonzero(fits)[first_of_each(true[fits])]
    true, row, triplet = true[first], rows[at[first]], triplet[at[first]]

    things = np.r_[pairs.subject[row], pairs.object[row]]
    true_things = np.r_[relations.subject[true], relations.object[true]]
    for table, shift in (
        (truth.categories, _shift(things, true_things)),
        (truth.predicates, _shift(predictions.predicate[triplet], relations.predicate[true])),
    ):
        if shift:
            given, meant = (table[place] for place in shift)
            raise InputError(
                f"{name}: its class ids have shifted: id {given.id} is {given.name!r} in "
                f"{truth.name}, but lies on {meant.name!r}. An export's ids change when it gains a "
                "class. Predict again on this export, or give the rows their names."
            )


def _shift(given: Array, true: Array) -> tuple[int, int] | None:
    """A class that stands for another, if all the classes' meanings are steady and in order."""
    meanings = {}
    for place in np.unique(given).tolist():
        counts = np.bincount(true[given == place])
        if counts.max() >= _AGREEMENT * counts.sum():
            meanings[place] = int(counts.argmax())
    moved = [(place, meant) for place, meant in meanings.items() if place != meant]
    is_in_order = (np.diff(list(meanings.values())) > 0).all()
    is_steady = np.isin(given, list(meanings)).sum() >= _AGREEMENT * len(given)
    return moved[0] if moved and is_in_order and is_steady else None
