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
from relation_det.metrics.protocols import Protocol
from relation_det.metrics.recall import RecallProtocol
from relation_det.metrics.selection import MAX_RANK, every_predicate, graph_constraint

# Each image's best triplets; also each pair's, which explain a miss; or every triplet.
Keep = Literal["best", "pairs", "all"]
MANY_TRIPLETS = 4 * MAX_RANK  # with fewer an image, thinning costs more than it saves


class Thinning:
    def __init__(self, truth: GroundTruth, rules: Protocol, keep: Keep):
        self._truth, self._selections = truth, []
        self._keep: Keep = "all"  # Average precision has no cutoff.
        self._has_background = False
        if isinstance(rules, RecallProtocol):
            self._selections, self._keep = [selection for selection, _ in rules.constraints], keep
            self._has_background = rules.all_predicates and bool(truth.is_background.any())
        self._is_quick = set(self._selections) <= {graph_constraint, every_predicate}
        self._is_quick &= self._keep != "all" and not self._has_background

    def __call__(self, predictions: Predictions) -> Predictions:
        if self._has_background:
            is_real = ~self._truth.is_background[predictions.predicate]
            predictions = predictions.only(is_real.nonzero()[0], keep_rows=True)
        pairs, predicate, own_score = predictions
        if self._keep == "all" or len(predicate) <= MANY_TRIPLETS:
            return predictions
        last_rows = (pairs.image[1:] != pairs.image[:-1]).nonzero()[0]
        if len(predicate) <= MANY_TRIPLETS * (len(last_rows) + 1):
            return predictions
        edges = np.array([0, *pairs.length.cumsum()[last_rows].tolist(), len(predicate)])
        score = (pairs.subject_score * pairs.object_score).repeat(pairs.length) * own_score
        is_kept = _is_among_best(score, edges)  # for precision too, under any protocol
        row = np.arange(len(pairs.length)).repeat(pairs.length)
        for number, selection in enumerate(self._selections):
            if selection is not every_predicate:
                chosen = selection(row, predicate, own_score, self._truth.groups).nonzero()[0]
                if number > 0 or self._keep == "best":
                    chosen = chosen[_is_among_best(score[chosen], chosen.searchsorted(edges))]
                is_kept[chosen] = True
        return predictions.only(is_kept.nonzero()[0], keep_rows=self._keep == "pairs")

    def of_table(self, pair_scores: Array, scores: Array) -> Array:
        """A quicker first step for one image's (pairs, predicates) scores: the flat positions of
        those that are not 0 and may be ranked."""
        if not self._is_quick or scores.size <= MAX_RANK:
            return (scores.ravel() > 0).nonzero()[0]
        is_kept = _is_among_best(
            (scores * pair_scores[:, None]).ravel(), np.array([0, scores.size])
        )
        is_kept[scores.argmax(axis=1) + np.arange(0, scores.size, scores.shape[1])] = True
        kept = is_kept.nonzero()[0]
        return kept[scores.take(kept) > 0]


def _is_among_best(score: Array, edges: Array) -> Array:
    """Marks the best `MAX_RANK` scores between each two edges, and those that tie with them."""
    is_among = np.empty(len(score), bool)
    for start, stop in pairwise(edges.tolist()):
        own = score[start:stop]
        lowest = np.partition(own, -MAX_RANK)[-MAX_RANK] if len(own) > MAX_RANK else 0
        np.greater_equal(own, lowest, is_among[start:stop])
    return is_among
