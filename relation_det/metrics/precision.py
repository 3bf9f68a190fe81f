"""Protocols that rank each class's triplets over all images and take the average precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array, Index, best_first, place_in_run
from relation_det.metrics.batches import Batch, batches
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.matching import Criterion, SameClasses, hits
from relation_det.metrics.predictions import Predictions
from relation_det.metrics.selection import ranked
from relation_det.utils.errors import InputError


@dataclass(frozen=True)
class PrecisionProtocol:
    criteria: dict[str, Criterion]  # The first is the one that gets explained.
    recall_thresholds: tuple[float, ...] | None  # None: not interpolated
    marks: tuple[str, ...]
    known_object: bool = False
    limit: int | None = None  # triplets an image
    skips_empty_images: bool = False
    merges_repeats: bool = False

    mode: ClassVar[str] = "sgdet"
    directed: ClassVar[bool] = False
    gives_pairs: ClassVar[bool] = False

    def candidates(self, batch: Batch) -> Array:
        is_selected = batch.type >= 0
        if self.skips_empty_images:
            is_selected &= Index(batch.relations.image - batch.images.start)(batch.image) >= 0
        return is_selected

    def score(self, truth: GroundTruth, predictions: Predictions) -> "Precisions":
        truth = truth.without_repeats() if self.merges_repeats else truth
        if (truth.relation_types() < 0).all():
            raise InputError(
                f'{truth.name}: no relation is of a type in "triplet_categories", which lists '
                "the scored classes. Add the types, or remove the list."
            )
        count = len(predictions.predicate)
        type, image, score = (
            np.full(count, -1, np.int32),
            np.zeros(count, np.int32),
            np.zeros(count),
        )
        is_hit = {name: np.zeros(count, bool) for name in self.criteria}
        is_found = np.zeros(len(truth.relations.id), bool)
        for batch in batches(truth, predictions):
            is_candidate = self.candidates(batch)
            order = np.flatnonzero(is_candidate)
            order = order[best_first(batch.score[order], batch.image[order])]
            triplets, _ = ranked(order, is_candidate, batch.image, self.limit)
            # Back at their places in the file, which decide between equal scores.
            position = batch.position[triplets]
            type[position], score[position] = batch.type[triplets], batch.score[triplets]
            image[position] = batch.image[triplets] + batch.images.start
            edges = SameClasses(batch)(triplets)
            for number, (name, criterion) in enumerate(self.criteria.items()):
                hit = hits(batch, triplets, edges, criterion)
                is_hit[name][position[hit.candidate]] = True
                if number == 0:
                    is_found[batch.first_relation + hit.relation] = True
        order = np.flatnonzero(type >= 0)
        order = order[best_first(score[order], type[order])]
        is_hit = {name: mask[order] for name, mask in is_hit.items()}
        ranking = Ranking(type[order].astype(int), image[order].astype(int), is_hit)
        return Precisions(self, truth, ranking, is_found)


class Ranking(NamedTuple):
    """The scored triplets by type, best first."""

    type: Array
    image: Array
    is_hit: dict[str, Array]


class _Curves(NamedTuple):
    """What the precision-recall curves of all types need, for one criterion."""

    image: Array  # of each ranked triplet
    type_start: Array  # where each type's ranking starts
    hit: Array  # positions in the ranking
    hit_type: Array
    true_image: Array  # of each relation
    true_type: Array


class Precisions:
    """Each type's ranked hits and misses, and the figures that follow from them."""

    def __init__(
        self, protocol: PrecisionProtocol, truth: GroundTruth, ranking: Ranking, found: Array
    ):
        self.protocol, self.truth, self.is_found = protocol, truth, found
        self._true_type = truth.relation_types()
        is_scored = self._true_type >= 0
        self._curves = {
            name: self._gather(ranking, name, slice(None), is_scored) for name in ranking.is_hit
        }
        name, self.criterion = next(iter(protocol.criteria.items()))
        self.explained = f"{name} recall"
        if protocol.known_object:
            is_known = truth.is_known(ranking.image, truth.types.object[ranking.type])
            is_scored &= truth.is_known(truth.relations.image, truth.relations.object)
            self._curves["known"] = self._gather(ranking, name, is_known, is_scored)

    def _gather(self, ranking: Ranking, name: str, triplets: Any, relations: Array) -> _Curves:
        type = ranking.type[triplets]
        hit = np.flatnonzero(ranking.is_hit[name][triplets])
        type_start = np.searchsorted(type, np.arange(len(self.truth.types.subject)))
        true = self.truth.relations.image[relations], self._true_type[relations]
        return _Curves(ranking.image[triplets], type_start, hit, type[hit], *true)

    def _average_precisions(self, curves: _Curves, copies: Array) -> tuple[Array, Array]:
        """Each type's AP in percent, and its number of relations."""
        types = len(curves.type_start)
        total = np.bincount(curves.true_type, copies[curves.true_image], types)
        above = np.concatenate([[0], np.cumsum(copies[curves.image])])
        repeats = copies[curves.image[curves.hit]]
        copy_of = np.repeat(np.arange(len(repeats)), repeats)
        type = curves.hit_type[copy_of]
        place = above[curves.hit[copy_of]] - above[curves.type_start[type]] + place_in_run(copy_of)
        found = place_in_run(type) + 1
        precision = found / (place + 1)
        thresholds = self.protocol.recall_thresholds
        if thresholds is None:
            return 100 * (np.bincount(type, precision, types) / np.maximum(total, 1)), total
        last_reached = np.searchsorted(thresholds, found / total[type], side="right") - 1
        highest = np.zeros((types, len(thresholds)))
        np.maximum.at(highest, (type, last_reached), precision)
        return 100 * np.maximum.accumulate(highest[:, ::-1], axis=1).mean(axis=1), total

    def _subsets(self) -> Iterator[tuple[str, Array | bool]]:
        yield "full", True
        types = self.truth.types
        if "rare" in self.protocol.marks and types.rare.any():
            yield from (("rare", types.rare), ("non_rare", ~types.rare))
        if "unseen" in self.protocol.marks and types.unseen.any():
            yield from (("seen", ~types.unseen), ("unseen", types.unseen))

    def metrics(self, copies: Array) -> dict[str, float]:
        """The figures when each image counts `copies` times."""
        result = {}
        for name, curves in self._curves.items():
            precisions, total = self._average_precisions(curves, copies)
            for subset, is_member in self._subsets():
                if (counted := is_member & (total > 0)).any():
                    result[f"{name}/{subset}"] = float(precisions[counted].mean())
        return result

    def shares(self) -> Array:
        """How much each relation weighs in the mean recall of the scored types."""
        from_one = self._true_type + 1
        return (from_one > 0) / np.bincount(from_one)[from_one]

    def candidates(self, batch: Batch) -> tuple[Array, int | None]:
        """The triplets that compete for the explained figure, and how many an image may keep."""
        return self.protocol.candidates(batch), self.protocol.limit

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """AP by triplet class, and its mean by predicate and by object class."""
        once, types = np.ones(len(self.truth.image_ids), int), self.truth.types
        scores = {name: self._average_precisions(c, once) for name, c in self._curves.items()}
        relations = next(iter(scores.values()))[1]
        present = np.flatnonzero(relations)

        def summary(members: Array) -> dict[str, Any]:
            entry: dict[str, Any] = {"relations": int(relations[members].sum())}
            for name, (precisions, total) in scores.items():
                if len(counted := members[total[members] > 0]):
                    entry[f"{name}/AP"] = float(precisions[counted].mean())
            return entry

        tables = {}
        for role, table in ("predicate", self.truth.predicates), ("object", self.truth.categories):
            keys = getattr(types, role)[present]
            tables[f"per_{role}"] = [
                {role: table[key].name} | summary(present[keys == key]) for key in np.unique(keys)
            ]
        tables["per_triplet"] = [
            self.truth.names(*(field[at] for field in types[:3])) | summary(np.array([at]))
            for at in present
        ]
        return tables
