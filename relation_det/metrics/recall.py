"""Protocols that count the relations found among each image's best K triplets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array
from relation_det.metrics.batches import Batch, batches
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.matching import Criterion, hits, same_classes
from relation_det.metrics.predictions import Predictions
from relation_det.metrics.selection import MAX_RANK, Groups, Selection, ranked

CUTOFFS = (10, 20, 50, MAX_RANK)
LEVELS = len(CUTOFFS) + 1  # the first cutoff that holds a hit, or none


class Mode(NamedTuple):
    selection: Selection
    criteria: dict[str, Criterion]  # by the start of their metrics' names


@dataclass(frozen=True)
class RecallProtocol:
    modes: tuple[Mode, ...]  # The first mode's first criterion is the one that gets explained.
    subsets: tuple[str, ...]
    mean_over_images: bool = False
    directed: bool = False

    def score(self, truth: GroundTruth, predictions: Predictions) -> "Recalls":
        groups = Groups.named([predicate.group for predicate in truth.predicates])
        hit_ranks = {
            name: np.full(len(truth.relations.id), MAX_RANK, np.uint8)
            for mode in self.modes
            for name in mode.criteria
        }
        for batch in batches(truth, predictions):
            for selection, criteria in self.modes:
                is_selected = selection(batch.row, batch.predicate, batch.predicate_score, groups)
                triplets, rank = ranked(batch.order, is_selected, batch.image, MAX_RANK)
                edges = same_classes(batch, triplets)
                for name, criterion in criteria.items():
                    hit = hits(batch, triplets, edges, criterion)
                    hit_ranks[name][batch.first_relation + hit.relation] = rank[hit.candidate]
        return Recalls(self, truth, hit_ranks)


class Recalls:
    """The rank at which each relation was hit, and the figures that follow from it."""

    explained_cutoff = 50

    def __init__(self, protocol: RecallProtocol, truth: GroundTruth, hit_ranks: dict[str, Array]):
        self.protocol, self.truth = protocol, truth
        level_of_rank = np.searchsorted(CUTOFFS, np.arange(MAX_RANK + 1), side="right")
        self._levels = {name: level_of_rank[ranks] for name, ranks in hit_ranks.items()}
        self._subsets = list(self._marked_subsets())
        name, self.criterion = next(iter(protocol.modes[0].criteria.items()))
        self.explained = f"{name}/R@{self.explained_cutoff}"
        self._explained_levels = self._levels[name]
        self.is_found = hit_ranks[name] < self.explained_cutoff

    def _marked_subsets(self) -> Iterator[tuple[str, Any]]:
        yield "", slice(None)
        if self.truth.types.unseen.any():
            is_unseen = np.append(self.truth.types.unseen, False)[self.truth.relation_types()]
            for name in self.protocol.subsets:
                yield f"{name}/", np.flatnonzero(is_unseen == (name == "unseen"))

    def shares(self, members: Any = slice(None)) -> Array:
        """How much each of these relations weighs in their recall, up to a common factor."""
        image = self.truth.relations.image[members]
        if self.protocol.mean_over_images:
            return 1 / np.bincount(image)[image]
        return np.ones(len(image))

    def metrics(self, copies: Array) -> dict[str, float]:
        """The figures when each image counts `copies` times."""
        result = {}
        for subset, members in self._subsets:
            weight = copies[self.truth.relations.image[members]].astype(float)
            if not weight.any():
                continue
            share = weight * self.shares(members)
            predicate = self.truth.relations.predicate[members]
            for name, levels in self._levels.items():
                overall = _recalls(np.zeros_like(predicate), levels[members], share)[2][0]
                mean = _recalls(predicate, levels[members], weight)[2].mean(axis=0)
                for kind, values in ("R", overall), ("mR", mean):
                    for cutoff, value in zip(CUTOFFS, values.tolist(), strict=True):
                        result[f"{name}/{subset}{kind}@{cutoff}"] = value
        return result

    def candidates(self, batch: Batch) -> tuple[Array, int | None]:
        """The triplets that compete for the explained figure, and how many an image may keep."""
        groups = Groups.named([predicate.group for predicate in self.truth.predicates])
        select = self.protocol.modes[0].selection
        mask = select(batch.row, batch.predicate, batch.predicate_score, groups)
        return mask, self.explained_cutoff

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The explained recall by predicate, subject class and object class."""
        relations, prefix = self.truth.relations, self.explained.rpartition("/")[0]
        names = [f"{prefix}/R@{cutoff}" for cutoff in CUTOFFS]
        tables = {}
        for role, table in (
            ("predicate", self.truth.predicates),
            ("subject", self.truth.categories),
            ("object", self.truth.categories),
        ):
            found = _recalls(getattr(relations, role), self._explained_levels, None)
            tables[f"per_{role}"] = [
                {role: table[at].name, "relations": count} | dict(zip(names, values, strict=True))
                for at, count, values in zip(*(part.tolist() for part in found), strict=True)
            ]
        return tables


def _recalls(group: Array, level: Array, weight: Array | None) -> tuple[Array, Array, Array]:
    """The groups that have relations, their totals, and their (groups, cutoffs) percentages."""
    counts = np.bincount(group * LEVELS + level, weight, (group.max() + 1) * LEVELS)
    within = counts.reshape(-1, LEVELS).cumsum(axis=1)
    present = np.flatnonzero(within[:, -1])
    return present, within[present, -1], 100 * (within[present, :-1] / within[present, -1:])
