"""The matching core under every protocol.

Ranked triplets are joined with the relations that share their image and three classes. Those
that overlap enough are *edges*; a protocol's assignment rule says which edges are hits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array, Index, first_of_each, ranges
from relation_det.metrics.batches import Batch
from relation_det.metrics.ground_truth import GroundTruth, Relations
from relation_det.metrics.overlaps import Overlap
from relation_det.metrics.predictions import Pairs
from relation_det.utils.errors import InputError

MAX_COMPARISONS = 10_000_000  # in one batch; the most crowded benchmark images need thousands


class Edges(NamedTuple):
    """Sorted by candidate (best first within an image), then by relation."""

    candidate: Array  # position in the ranked triplets
    relation: Array  # position in the batch's relations

    def take(self, kept: Array) -> "Edges":
        return Edges(self.candidate[kept], self.relation[kept])


# Edges and their overlaps -> the hits, at most one for each relation
Assignment = Callable[[Edges, Array], Edges]


class Criterion(NamedTuple):
    overlap: Overlap
    threshold: float
    assignment: Assignment


class SameClasses:
    """Joins a batch's triplets with the relations that have their image and three classes."""

    def __init__(self, batch: Batch):
        self._batch, pairs, relations = batch, batch.pairs, batch.relations
        classes, predicates = len(batch.truth.categories), len(batch.truth.predicates)

        def pair_keys(of: Pairs | Relations) -> Array:
            return ((of.image - batch.images.start) * classes + of.subject) * classes + of.object

        true_pairs, true_pair = np.unique(pair_keys(relations), return_inverse=True)
        true_keys = true_pair * predicates + relations.predicate
        self._by_key = np.argsort(true_keys, kind="stable")
        distinct, self._starts, self._lengths = np.unique(
            true_keys[self._by_key], return_index=True, return_counts=True
        )
        # A row of no true pair gets a negative key, which is in no run.
        keys = (Index(true_pairs)(pair_keys(pairs)) * predicates)[batch.row] + batch.predicate
        self._run = Index(distinct)(keys)

    def __call__(self, triplets: Array) -> Edges:
        batch, run = self._batch, self._run[triplets]
        candidates = np.flatnonzero(run >= 0)
        starts, counts = self._starts[run[candidates]], self._lengths[run[candidates]]
        refuse_crowd(batch.truth, counts, batch.image[triplets[candidates]] + batch.images.start)
        return Edges(np.repeat(candidates, counts), self._by_key[ranges(starts, counts)])


def refuse_crowd(truth: GroundTruth, comparisons: Array, image: Array) -> None:
    if comparisons.sum() > MAX_COMPARISONS:
        worst = truth.image_ids[np.bincount(image, comparisons).argmax()]
        raise InputError(
            f"{truth.name}: image {worst} has so many relations and predictions that it "
            f"passes the limit of {MAX_COMPARISONS:,} comparisons. Are all on one image_id?"
        )


def overlapping(
    batch: Batch, triplets: Array, edges: Edges, criterion: Criterion
) -> tuple[Edges, Array]:
    """The edges that reach the threshold, and their overlaps."""
    rows = batch.row[triplets[edges.candidate]]
    overlap = criterion.overlap(
        batch.pairs.subject_box.take(rows, axis=0),
        batch.pairs.object_box.take(rows, axis=0),
        batch.relations.subject_box.take(edges.relation, axis=0),
        batch.relations.object_box.take(edges.relation, axis=0),
    )
    enough = np.flatnonzero(overlap >= criterion.threshold)
    return edges.take(enough), overlap[enough]


def hits(batch: Batch, triplets: Array, edges: Edges, criterion: Criterion) -> Edges:
    return criterion.assignment(*overlapping(batch, triplets, edges, criterion))


def hit_all(edges: Edges, overlap: Array) -> Edges:
    """A prediction hits every relation that it overlaps."""
    return edges.take(first_of_each(edges.relation))


def best_or_nothing(edges: Edges, overlap: Array) -> Edges:
    """A prediction tries only the relation that it overlaps most, and misses if that is taken."""
    edges = _by_preference(edges, overlap)
    edges = edges.take(first_of_each(edges.candidate))
    return edges.take(first_of_each(edges.relation))


def best_free(edges: Edges, overlap: Array) -> Edges:
    """A prediction takes the free relation that it overlaps most."""
    edges = _by_preference(edges, overlap)
    is_hit = np.bincount(edges.candidate)[edges.candidate] == 1
    is_hit &= np.bincount(edges.relation)[edges.relation] == 1
    # Only edges that share an end depend on each other, and need taking in turn.
    contested = np.flatnonzero(~is_hit)
    last_winner, taken = -1, set()
    columns = (array.tolist() for array in (contested, *edges.take(contested)))
    for at, candidate, relation in zip(*columns, strict=True):
        if candidate != last_winner and relation not in taken:
            is_hit[at], last_winner = True, candidate
            taken.add(relation)
    return edges.take(is_hit)


def _by_preference(edges: Edges, overlap: Array) -> Edges:
    return edges.take(np.lexsort((-overlap, edges.candidate)))
