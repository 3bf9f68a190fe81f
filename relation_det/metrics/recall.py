"""Protocols that count the relations found among each image's best K triplets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array
from relation_det.metrics.batches import Batch, batches
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.matching import Criterion, SameClasses, hits
from relation_det.metrics.predictions import Predictions
from relation_det.metrics.selection import MAX_RANK, Selection, ranked


class Constraint(NamedTuple):
    selection: Selection
    criteria: dict[str, Criterion]  # by the start of their metrics' names


@dataclass(frozen=True)
class RecallProtocol:
    constraints: tuple[Constraint, ...]  # The first one's first criterion gets explained.
    subsets: dict[str, tuple[str, ...]]  # "" (all relations), "seen", "unseen" -> "R", "mR"
    cutoffs: tuple[int, ...] = (10, 20, 50, MAX_RANK)
    mean_over_images: bool = False  # or else R pools all relations
    # Visual Genome's mR: a predicate's recall is a mean over images, and is 0 with no relations.
    all_predicates: bool = False
    directed: bool = False
    mode: str = "sgdet"
    gives_pairs: bool = False

    def score(self, truth: GroundTruth, predictions: Predictions) -> "Recalls":
        return self.score_parts(truth, [predictions])

    def score_parts(self, truth: GroundTruth, parts: Iterable[Predictions]) -> "Recalls":
        """All of an image's rows must be in one part."""
        hit_ranks = {
            name: np.full(len(truth.relations.id), MAX_RANK, np.uint8)
            for constraint in self.constraints
            for name in constraint.criteria
        }
        for batch in (batch for part in parts for batch in batches(truth, part, trim=True)):
            same_classes = SameClasses(batch)
            for selection, criteria in self.constraints:
                is_selected = _selected(batch, selection)
                triplets, rank = ranked(batch.order, is_selected, batch.image, MAX_RANK)
                edges = same_classes(triplets)
                for name, criterion in criteria.items():
                    hit = hits(batch, triplets, edges, criterion)
                    hit_ranks[name][batch.first_relation + hit.relation] = rank[hit.candidate]
        return Recalls(self, truth, hit_ranks)


def _selected(batch: Batch, selection: Selection) -> Array:
    return selection(batch.row, batch.predicate, batch.predicate_score, batch.truth.groups)


class _Average(NamedTuple):
    """One kind of recall, on one subset: the mean over groups of a weighted share of hits."""

    name: str
    members: Any  # of the relations
    group: Array
    weight: Array
    groups: int | None = None  # to divide by, in place of the number that have relations


class Recalls:
    """The rank at which each relation was hit, and the figures that follow from it."""

    explained_cutoff = 50

    def __init__(self, protocol: RecallProtocol, truth: GroundTruth, hit_ranks: dict[str, Array]):
        self.protocol, self.truth = protocol, truth
        # A level is the first cutoff that holds the hit, or one past the last.
        level_of_rank = np.searchsorted(protocol.cutoffs, np.arange(MAX_RANK + 1), side="right")
        self._levels = {name: level_of_rank[ranks] for name, ranks in hit_ranks.items()}
        self._subsets = [
            [self._average(subset, kind, members) for kind in protocol.subsets[subset]]
            for subset, members in self._marked_subsets()
        ]
        name, self.criterion = next(iter(protocol.constraints[0].criteria.items()))
        self.explained = f"{name}/R@{self.explained_cutoff}"
        self._explained_levels = self._levels[name]
        self.is_found = hit_ranks[name] < self.explained_cutoff

    def _marked_subsets(self) -> Iterator[tuple[str, Any]]:
        yield "", slice(None)
        if self.truth.types.unseen.any():
            is_unseen = np.append(self.truth.types.unseen, False)[self.truth.relation_types()]
            for name in filter(None, self.protocol.subsets):
                yield name, np.flatnonzero(is_unseen == (name == "unseen"))

    def _average(self, subset: str, kind: str, members: Any) -> _Average:
        name, predicate = f"{subset}/{kind}".lstrip("/"), self.truth.relations.predicate[members]
        if kind == "R":
            return _Average(name, members, np.zeros_like(predicate), self.shares(members))
        groups = int((~self.truth.is_background).sum()) if self.protocol.all_predicates else None
        return _Average(name, members, predicate, self._weights(predicate, members), groups)

    def shares(self, members: Any = slice(None)) -> Array:
        """How much each of these relations weighs in their recall, up to a common factor."""
        image = self.truth.relations.image[members]
        if self.protocol.mean_over_images:
            return 1 / np.bincount(image)[image]
        return np.ones(len(image))

    def _weights(self, group: Array, members: Any = slice(None)) -> Array:
        """The same, in the recall of each one's predicate or class."""
        if not self.protocol.all_predicates:
            return np.ones(len(group))
        keys = group * len(self.truth.image_ids) + self.truth.relations.image[members]
        _, key, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return 1 / counts[key]

    def metrics(self, copies: Array) -> dict[str, float]:
        """The figures when each image counts `copies` times."""
        result: dict[str, float] = {}
        for averages in self._subsets:
            counted = copies[self.truth.relations.image[averages[0].members]]
            for setting, levels in self._levels.items() if counted.any() else ():
                for name, members, group, weight, groups in averages:
                    recalls = self._recalls(group, levels[members], weight * counted)[1]
                    mean = recalls.sum(axis=0) / (groups or len(recalls))
                    result |= self._named(f"{setting}/{name}", mean.tolist())
        return result

    def candidates(self, batch: Batch) -> tuple[Array, int | None]:
        """The triplets that compete for the explained figure, and how many an image may keep."""
        return _selected(batch, self.protocol.constraints[0].selection), self.explained_cutoff

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The explained recall by predicate, subject class and object class."""
        name, tables = self.explained.partition("@")[0], {}
        for role, table in (
            ("predicate", self.truth.predicates),
            ("subject", self.truth.categories),
            ("object", self.truth.categories),
        ):
            group = getattr(self.truth.relations, role)
            present, recalls = self._recalls(group, self._explained_levels, self._weights(group))
            columns = present.tolist(), np.bincount(group)[present].tolist(), recalls.tolist()
            tables[f"per_{role}"] = [
                {role: table[at].name, "relations": count} | self._named(name, values)
                for at, count, values in zip(*columns, strict=True)
            ]
        return tables

    def _named(self, name: str, values: list[float]) -> dict[str, float]:
        return {f"{name}@{k}": v for k, v in zip(self.protocol.cutoffs, values, strict=True)}

    def _recalls(self, group: Array, level: Array, weight: Array) -> tuple[Array, Array]:
        """The groups that have relations, and their (groups, cutoffs) percentages."""
        levels = len(self.protocol.cutoffs) + 1
        counts = np.bincount(group * levels + level, weight, (group.max() + 1) * levels)
        within = counts.reshape(-1, levels).cumsum(axis=1)
        present = np.flatnonzero(within[:, -1])
        return present, 100 * (within[present, :-1] / within[present, -1:])
