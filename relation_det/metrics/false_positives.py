"""Why each wrong triplet that reaches the threshold is wrong."""

from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array, find_runs, ranges
from relation_det.metrics.batches import Batch, batches
from relation_det.metrics.curves import AtThreshold
from relation_det.metrics.ground_truth import Entities
from relation_det.metrics.matching import refuse_crowd
from relation_det.metrics.overlaps import iou
from relation_det.metrics.predictions import Predictions
from relation_det.metrics.protocols import FREE_PAIR

KINDS = {
    "box": "the subject or the object fits no labelled box",
    "class": "both fit labelled boxes, but one has the wrong class",
    "association": "both are labelled, but not as this pair",
    "predicate": "the pair is labelled, but not with this predicate",
    "duplicate": "right, but a better triplet took the relation",
}
BOX, CLASS, ASSOCIATION, PREDICATE, DUPLICATE = range(len(KINDS))


class FalsePositives:
    def __init__(self, kept: AtThreshold, predictions: Predictions):
        matches, self._truth, self._predictions = kept.matches, kept.truth, predictions
        is_kept = matches.score >= kept.threshold
        self._hits = int(matches.is_hit[is_kept].sum())
        false = np.flatnonzero(is_kept & ~matches.is_hit)
        self._triplets, self._scores = matches.position[false], matches.score[false]

        by_image = np.argsort(self._truth.entities.image, kind="stable")
        entities = Entities(*(field[by_image] for field in self._truth.entities))
        kinds = np.full(len(predictions.predicate), -1, np.int8)
        kinds[self._triplets] = BOX
        for batch in batches(self._truth, predictions):
            own = np.flatnonzero(kinds[batch.position] == BOX)
            kinds[batch.position[own]] = _kinds(batch, own, entities)
        self._kinds = kinds[self._triplets]

    def summary(self) -> dict[str, dict[str, float]]:
        """How many there are of each kind, and the points of precision that they cost."""
        counts = np.bincount(self._kinds, minlength=len(KINDS))
        kept = self._hits + len(self._kinds)
        gains = 100 * (self._hits / np.maximum(kept - counts, 1) - self._hits / max(kept, 1))
        return {
            name: {"count": count, "gain": gain}
            for name, count, gain in zip(KINDS, counts.tolist(), gains.tolist(), strict=True)
        }

    def listed(self) -> list[dict[str, Any]]:
        """Best first. Boxes are [x, y, width, height]."""
        pairs, names = self._predictions.pairs, list(KINDS)
        rows = self._predictions.rows_of(self._triplets)
        predicates = self._predictions.predicate[self._triplets]
        classes = np.column_stack([pairs.subject[rows], predicates, pairs.object[rows]])
        boxes = np.stack([pairs.subject_box[rows], pairs.object_box[rows]], axis=1)
        boxes[..., 2:] -= boxes[..., :2]
        images = self._truth.image_ids[pairs.image[rows]]
        columns = images, classes, boxes.round(6), self._scores, self._kinds
        return [
            {"image_id": image, **self._truth.names(*triplet), "score": score, "kind": names[kind]}
            | {"subject_bbox": ends[0], "object_bbox": ends[1]}
            for image, triplet, ends, score, kind in zip(
                *(field.tolist() for field in columns), strict=True
            )
        ]


def _kinds(batch: Batch, triplets: Array, entities: Entities) -> Array:
    pairs, relations, rows = batch.pairs, batch.relations, batch.row[triplets]

    def with_each(sorted_images: Array) -> tuple[Array, Array]:
        """Each triplet with each entry of its image."""
        starts, counts = find_runs(pairs.image[rows], sorted_images)
        refuse_crowd(batch.truth, counts, pairs.image[rows])
        return np.repeat(np.arange(len(rows)), counts), ranges(starts, counts)

    def for_any(owner: Array, holds: Array) -> Array:
        return np.bincount(owner[holds], minlength=len(rows)) > 0

    def compare(role: str, owner: Array, boxes: Array, classes: Array) -> tuple[Array, Array]:
        """Whether the box fits; and whether the class is right too."""
        fits = iou(getattr(pairs, f"{role}_box")[rows[owner]], boxes) >= FREE_PAIR.threshold
        return fits, fits & (getattr(pairs, role)[rows[owner]] == classes)

    (owner, entity), (partner, relation) = with_each(entities.image), with_each(relations.image)
    has_boxes, has_classes = np.ones((2, len(rows)), bool)
    is_the_pair = np.ones(len(relation), bool)
    for role in "subject", "object":
        fits, is_right = compare(role, owner, entities.box[entity], entities.category[entity])
        has_boxes &= for_any(owner, fits)
        has_classes &= for_any(owner, is_right)
        true = getattr(relations, f"{role}_box")[relation], getattr(relations, role)[relation]
        is_the_pair &= compare(role, partner, *true)[1]
    is_same = is_the_pair & (batch.predicate[triplets[partner]] == relations.predicate[relation])
    return np.select(
        [for_any(partner, is_same), for_any(partner, is_the_pair), has_classes, has_boxes],
        [DUPLICATE, PREDICATE, ASSOCIATION, CLASS],
        BOX,
    )
