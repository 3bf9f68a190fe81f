"""Dropping, as they are read, the triplets that no recall can rank.

A model that scores all 50 predicates of 100 pairs gives 5,000 triplets an image, of which under 200
matter. One that is not among the best of some of an image's rows is not among the best of all of
them, so this works on any part of the predictions.
"""

from itertools import pairwise
from typing import Literal

import numpy as np

from relation_det.metrics.arrays import Array
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.predictions import Predictions
from relation_det.metrics.recall import RecallProtocol
from relation_det.metrics.selection import MAX_RANK, every_predicate

# Each image's best triplets; also each pair's, which explain a miss; or every triplet.
Keep = Literal["best", "pairs", "all"]
MANY_TRIPLETS = 4 * MAX_RANK  # with fewer an image, thinning costs more than it saves


def thinned(
    predictions: Predictions, truth: GroundTruth, rules: RecallProtocol, keep: Keep
) -> Predictions:
    if rules.all_predicates and truth.is_background.any():
        is_real = ~truth.is_background[predictions.predicate]
        predictions = predictions.only(is_real.nonzero()[0], keep_rows=True)
    pairs, predicate, own_score = predictions
    last_rows = (pairs.image[1:] != pairs.image[:-1]).nonzero()[0]
    if keep == "all" or len(predicate) <= MANY_TRIPLETS * (len(last_rows) + 1):
        return predictions
    edges = np.array([0, *pairs.length.cumsum()[last_rows].tolist(), len(predicate)])
    score = (pairs.subject_score * pairs.object_score).repeat(pairs.length) * own_score
    is_kept = _is_among_best(score, edges)  # for precision too, under any protocol
    row = np.arange(len(pairs.length)).repeat(pairs.length)
    for number, (selection, _) in enumerate(rules.constraints):
        if selection is not every_predicate:
            selected = selection(row, predicate, own_score, truth.groups).nonzero()[0]
            if number > 0 or keep == "best":
                selected = selected[_is_among_best(score[selected], selected.searchsorted(edges))]
            is_kept[selected] = True
    return predictions.only(is_kept.nonzero()[0], keep_rows=keep == "pairs")


def _is_among_best(score: Array, edges: Array) -> Array:
    """Marks the best `MAX_RANK` scores between each two edges, and those that tie with them."""
    is_among = np.ones(len(score), bool)
    for start, stop in pairwise(edges.tolist()):
        if stop - start > MAX_RANK:
            own = score[start:stop]
            np.greater_equal(own, np.partition(own, -MAX_RANK)[-MAX_RANK], is_among[start:stop])
    return is_among
