"""Which of a pair's predicates compete for the image's ranking.

The rules take flat arrays, one entry a triplet and sorted by `row`, and return a mask. The writer
of prediction rows applies the same rules, so that it never drops what a protocol would rank.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array, best_first, place_in_run

MAX_RANK = 100  # no recall looks further down an image's ranking
SEMI_THRESHOLD = 0.9


class Groups(NamedTuple):
    """One entry a predicate. Predicates without a group form one together."""

    number: Array
    is_attention: Array

    @classmethod
    def named(cls, groups: Sequence[str | None]) -> "Groups":
        names = np.array([(group or "").strip().casefold() for group in groups], object)
        return cls(np.unique(names, return_inverse=True)[1], names == "attention")


# Row, predicate, predicate score, groups -> mask
Selection = Callable[[Array, Array, Array, Groups], Array]


def _best_of(keys: Array, score: Array) -> Array:
    """Marks the highest score of each key; the earliest, if several are equal."""
    if keys.max(initial=0) > 16 * len(keys):
        keys = np.unique(keys, return_inverse=True)[1]
    highest = np.zeros(keys.max(initial=0) + 1)
    np.maximum.at(highest, keys, score)
    tied = np.flatnonzero(score == highest[keys])
    earliest = np.full(len(highest), len(keys))
    np.minimum.at(earliest, keys[tied], tied)
    is_best = np.zeros(len(keys) + 1, bool)
    is_best[earliest] = True
    return is_best[:-1]


def every_predicate(row: Array, predicate: Array, score: Array, groups: Groups) -> Array:
    return np.ones(len(row), bool)


def graph_constraint(row: Array, predicate: Array, score: Array, groups: Groups) -> Array:
    is_best = np.zeros(len(row), bool)
    if len(row):
        edges = np.concatenate([[0], (row[1:] != row[:-1]).nonzero()[0] + 1, [len(row)]])
        highest = np.maximum.reduceat(score, edges[:-1]).repeat(edges[1:] - edges[:-1])
        tied = (score == highest).nonzero()[0]
        is_best[tied[tied.searchsorted(edges[:-1])]] = True
    return is_best


def best_70_of_pair(row: Array, predicate: Array, score: Array, groups: Groups) -> Array:
    is_kept = np.ones(len(row), bool)
    if np.bincount(row).max(initial=0) > 70:
        is_kept[best_first(score, row)] = place_in_run(row) < 70
    return is_kept


def best_of_each_group(row: Array, predicate: Array, score: Array, groups: Groups) -> Array:
    return _best_of(row * (groups.number.max() + 1) + groups.number[predicate], score)


def best_attention_and_confident(
    row: Array, predicate: Array, score: Array, groups: Groups
) -> Array:
    is_kept = score > SEMI_THRESHOLD
    attention = np.flatnonzero(groups.is_attention[predicate])
    is_kept[attention] = _best_of(row[attention], score[attention])
    return is_kept


def ranked(
    order: Array, is_selected: Array, image: Array, limit: int | None
) -> tuple[Array, Array]:
    """The selected triplets in `order`, up to `limit` an image, and the rank of each from 0."""
    triplets = order[is_selected[order]]
    rank = place_in_run(image[triplets])
    if limit is None or rank.max(initial=0) < limit:
        return triplets, rank
    is_within = rank < limit
    return triplets[is_within], rank[is_within]
