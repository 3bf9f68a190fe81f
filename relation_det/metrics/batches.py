"""Predictions cut into batches of whole images, so that time and memory grow linearly."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from relation_det.metrics.arrays import Array, best_first
from relation_det.metrics.ground_truth import GroundTruth, Relations
from relation_det.metrics.predictions import Predictions

BATCH_SIZE = 2**15  # triplets, rows and relations together; the arrays then fit in the cache


class Batch:
    """The predictions and relations of consecutive images. Arrays have one entry a triplet."""

    def __init__(
        self, truth: GroundTruth, images: range, predictions: Predictions, position: Array
    ):
        self.truth = truth
        self.images = images
        self.pairs, self.predicate_score = predictions.pairs, predictions.predicate_score
        self.predicate = predictions.predicate.astype(np.int64)
        self.position = position  # among all triplets of the file
        self.row = np.repeat(np.arange(len(self.pairs.length)), self.pairs.length)
        self.image = self.pairs.image[self.row] - images.start  # counted within the batch
        pair_score = self.pairs.subject_score * self.pairs.object_score
        self.score = pair_score[self.row] * self.predicate_score
        first, last = np.searchsorted(truth.relations.image, [images.start, images.stop])
        self.first_relation = int(first)
        self.relations = Relations(*(field[first:last] for field in truth.relations))

    @cached_property
    def order(self) -> Array:
        """The triplets by image, best first."""
        return best_first(self.score, self.image)

    @cached_property
    def type(self) -> Array:
        """Positions in the truth's `types`, or -1."""
        subject, object = self.pairs.subject[self.row], self.pairs.object[self.row]
        return self.truth.type_of(subject, self.predicate, object)


def batches(truth: GroundTruth, predictions: Predictions, trim: bool = False) -> Iterator[Batch]:
    """With `trim`, only from the first image that has rows to the last."""
    pairs, count = predictions.pairs, len(truth.image_ids)
    load = np.bincount(pairs.image, pairs.length + 1, count)
    load = load + np.bincount(truth.relations.image, minlength=count)
    edges = [0, *(np.flatnonzero(np.diff(np.cumsum(load) // BATCH_SIZE)) + 1).tolist(), count]
    if trim:
        first, last = pairs.image.min(initial=count), pairs.image.max(initial=-1) + 1
        edges = sorted({min(max(edge, first), last) for edge in edges})
    by_image = np.argsort(pairs.image, kind="stable")
    first_row = np.concatenate([[0], np.cumsum(np.bincount(pairs.image, minlength=count))])
    starts = predictions.starts()
    for first, last in pairwise(edges):
        rows = by_image[first_row[first] : first_row[last]]
        yield Batch(truth, range(first, last), *predictions.take(rows, starts))
