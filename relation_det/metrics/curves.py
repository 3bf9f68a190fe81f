"""Precision, recall and F1 by threshold, and average precision by predicate.

The rules are the same under every protocol. Each image's best triplets count, with no graph
constraint, and each takes the free relation that it overlaps most.
"""

import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array, best_first
from relation_det.metrics.batches import batches
from relation_det.metrics.evaluation import Task, metrics_of
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.matching import SameClasses, hits
from relation_det.metrics.predictions import Predictions
from relation_det.metrics.protocols import FREE_PAIR
from relation_det.metrics.selection import MAX_RANK, ranked

_ROUND_THRESHOLDS = 0.9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001
_MOST_POINTS = 200  # of a curve in the report


class Curve(NamedTuple):
    """A point for each distinct score, falling. Precision, recall and F1 are fractions."""

    threshold: Array
    kept: Array  # how many triplets reach the threshold
    hits: Array  # how many of those are right
    relations: int

    @property
    def precision(self) -> Array:
        return self.hits / np.maximum(self.kept, 1)

    @property
    def recall(self) -> Array:
        return self.hits / max(self.relations, 1)

    @property
    def f1(self) -> Array:
        return 2 * self.hits / np.maximum(self.kept + self.relations, 1)

    @property
    def average_precision(self) -> float:
        """Not interpolated: the precision at each hit, summed, over the number of relations."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def best_threshold(self) -> float:
        """The roundest that gives the best F1, so that it can be typed in again."""
        if not len(self.threshold):
            return 0.0
        best = int(self.f1.argmax())
        score, next_lower = np.append(self.threshold, -1)[best : best + 2].tolist()
        floors = (
            Context(digits, ROUND_FLOOR).create_decimal(repr(score)) for digits in range(2, 18)
        )
        return next(float(floor) for floor in floors if float(floor) > next_lower)

    def at(self, threshold: float) -> dict[str, float]:
        """What keeping the scores from `threshold` up gives, in percent."""
        last = int(np.count_nonzero(self.threshold >= threshold)) - 1
        kept, right = (int(self.kept[last]), int(self.hits[last])) if last >= 0 else (0, 0)
        return {
            "threshold": threshold,
            "kept": kept,
            "P": 100 * right / max(kept, 1),
            "R": 100 * right / max(self.relations, 1),
            "F1": 200 * right / max(kept + self.relations, 1),
        }


@dataclass(frozen=True)
class Matches:
    """The triplets that count, best first. Images and predicates are positions in `truth`."""

    truth: GroundTruth  # exact repeats count once
    image: Array
    predicate: Array
    score: Array
    is_hit: Array
    position: Array  # among the triplets of the predictions

    @classmethod
    def of(
        cls, truth: GroundTruth, predictions: Predictions, limit: int | None = MAX_RANK
    ) -> "Matches":
        truth, parts = truth.without_repeats(), []
        for batch in batches(truth, predictions):
            triplets, _ = ranked(batch.order, np.ones(len(batch.row), bool), batch.image, limit)
            is_hit = np.zeros(len(triplets), bool)
            is_hit[hits(batch, triplets, SameClasses(batch)(triplets), FREE_PAIR).candidate] = True
            image = batch.image[triplets] + batch.images.start
            fields = batch.predicate[triplets], batch.score[triplets], is_hit
            parts.append((image, *fields, batch.position[triplets]))
        columns = list(map(np.concatenate, zip(*parts, strict=True)))
        order = best_first(columns[2], np.zeros_like(columns[0]))
        return cls(truth, *(field[order] for field in columns))

    @cached_property
    def relations(self) -> Array:
        """How many true relations each predicate has."""
        return np.bincount(self.truth.relations.predicate, minlength=len(self.truth.predicates))

    @cached_property
    def _by_predicate(self) -> list[tuple[Array, Array]]:
        """Each predicate's triplets and relations."""

        def split(predicate: Array) -> list[Array]:
            ends = np.bincount(predicate, minlength=len(self.relations)).cumsum()
            return np.split(np.argsort(predicate, kind="stable"), ends[:-1])

        return list(zip(split(self.predicate), split(self.truth.relations.predicate), strict=True))

    def curve(self, predicate: int | None = None, copies: Array | None = None) -> Curve:
        """Of one predicate, or of all together. An image counts `copies` times."""
        everything: Any = slice(None), slice(None)
        triplets, relations = everything if predicate is None else self._by_predicate[predicate]
        copies = np.ones(len(self.truth.image_ids), int) if copies is None else copies
        score, weight = self.score[triplets], copies[self.image[triplets]]
        last = np.flatnonzero(np.diff(score, append=-1))
        kept, right = weight.cumsum(), (weight * self.is_hit[triplets]).cumsum()
        total = int(copies[self.truth.relations.image[relations]].sum())
        return Curve(score[last], kept[last], right[last], total)


def match_triplets(
    ground_truth: Any, predictions: Any, mode: str = "sgdet", limit: int | None = MAX_RANK
) -> Matches:
    """Which of each image's best `limit` triplets are right. The inputs are those of `evaluate`."""
    task = Task("vg", ground_truth, mode, "best" if limit and limit <= MAX_RANK else "all")
    return Matches.of(task.truth, task.read(predictions), limit)


class AtThreshold:
    """The figures of the triplets that reach one score: by default, that with the best F1."""

    def __init__(self, matches: Matches, threshold: float | None):
        self.matches, self.truth = matches, matches.truth
        self.threshold = matches.curve().best_threshold if threshold is None else threshold
        self._labelled = np.flatnonzero(matches.relations).tolist()

    def metrics(self, copies: Array) -> dict[str, float]:
        """The figures when each image counts `copies` times."""
        pooled = self.matches.curve(None, copies)
        if not pooled.relations:
            return {}
        curves = [self.matches.curve(predicate, copies) for predicate in self._labelled]
        mean = np.mean([curve.average_precision for curve in curves if curve.relations])
        point = pooled.at(self.threshold)
        figures = {name: point[name] for name in ("P", "R", "F1")}
        figures |= {"AP": 100 * pooled.average_precision, "mAP": 100 * float(mean)}
        return {f"precision/{name}": value for name, value in figures.items()}

    def summary(self) -> dict[str, Any]:
        pooled = self.matches.curve()
        return {
            "threshold": self.threshold,
            "metrics": metrics_of(self),
            "by_threshold": self._by_threshold(pooled),
            "curve": _points(pooled),
            "per_predicate": [self._of_predicate(predicate) for predicate in self._labelled],
        }

    def _of_predicate(self, predicate: int) -> dict[str, Any]:
        curve = self.matches.curve(predicate)
        return {
            "predicate": self.truth.predicates[predicate].name,
            "relations": curve.relations,
            "AP": 100 * curve.average_precision,
            **curve.at(self.threshold),
            "curve": _points(curve),
        }

    def _by_threshold(self, curve: Curve) -> list[dict[str, float]]:
        """At the chosen threshold, and at round ones that each keep more than the one before."""
        exponent = math.ceil(math.log10(curve.threshold.max(initial=0) or 1))
        points = [curve.at(float(f"{digits}e{exponent}")) for digits in _ROUND_THRESHOLDS]
        by_count = {point["kept"]: point for point in reversed(points) if point["kept"]}
        chosen = curve.at(self.threshold)
        return [point for _, point in sorted((by_count | {chosen["kept"]: chosen}).items())]


def _points(curve: Curve) -> dict[str, list[float]]:
    """Evenly spread over the points where recall rises."""
    rises = np.flatnonzero(np.diff(curve.hits, prepend=0))
    at = rises[np.linspace(0, len(rises) - 1, min(len(rises), _MOST_POINTS)).round().astype(int)]
    return {
        "threshold": curve.threshold[at].tolist(),
        "P": (100 * curve.precision[at]).tolist(),
        "R": (100 * curve.recall[at]).tolist(),
        "F1": (100 * curve.f1[at]).tolist(),
    }
