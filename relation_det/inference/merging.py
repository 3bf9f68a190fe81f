"""From a model's overlapping pairs to a graph in which each thing is one node."""

from typing import Any

import numpy as np
import torch
from detectron2.structures import Instances
from torch import Tensor

from relation_det.inference.graph import Entity, Relation, SceneGraph
from relation_det.inference.settings import (
    MAX_RELATIONS,
    SCORE_FLOOR,
    SHARE_OF_BEST_SCORE,
    UNSEEN_SCORE_FLOOR,
)
from relation_det.metrics.overlaps import area, iou, shared_area

SAME_ENTITY_IOU = 0.5
RIVAL_CLASS_IOU = 0.8
# For two boxes with one partner: the share of the smaller that lies in the other, or their IoU.
ECHO_SHARE, ECHO_IOU = 0.5, 0.6
_CANDIDATES = 500  # most of a model's best triplets repeat one another


def build_graph(
    pairs: Instances,
    vocabulary: Any,
    min_score: float | None = None,
    max_relations: int = MAX_RELATIONS,
) -> SceneGraph:
    """The graph of a model's "relations" output; `vocabulary` is the model's.

    Triplets are taken best first. A box joins the entity of its class that it overlaps most, or
    starts a new one. Repeated edges, edges from an entity to itself, and second opinions on an
    entity's class or extent are dropped.
    """
    pairs = pairs.to("cpu")
    pair_scores = pairs.subject_scores.double() * pairs.object_scores.double()
    scores = (pairs.predicate_scores.double() * pair_scores[:, None]).flatten().nan_to_num()
    if min_score is None:
        best = float(scores.max()) if len(scores) else 0.0
        min_score = max(SCORE_FLOOR, SHARE_OF_BEST_SCORE * best)
        scores = _without_weak_unseen(scores, pairs, vocabulary)
    candidates = min(len(scores), max(_CANDIDATES, 10 * max_relations))
    min_score = max([min_score, *scores.topk(candidates).values[-1:].tolist()])
    passing = torch.nonzero((scores >= min_score) & (scores > 0))[:, 0]
    ranked = passing[scores[passing].argsort(descending=True, stable=True)[:candidates]]

    entities = _Entities(pairs, vocabulary.thing_classes)
    relations: dict[tuple[int, str, int], Relation] = {}
    for position, score in zip(ranked.tolist(), scores[ranked].tolist(), strict=True):
        pair, predicate = divmod(position, len(vocabulary.predicate_classes))
        name = vocabulary.predicate_classes[predicate]
        ends = entities.of_pair(pair)
        if ends is None:
            continue
        subject, object_ = ends[::-1] if name in vocabulary.reversed_predicates else ends
        relation = Relation(subject, name, object_, score, pair)
        if not any(_echoes(relation, better) for better in relations.values()):
            relations.setdefault((subject.id, name, object_.id), relation)
        if len(relations) == max_relations:
            break
    height, width = pairs.image_size
    graph = SceneGraph(int(width), int(height)).with_relations(relations.values())
    return graph.with_ids(range(1, len(graph.entities) + 1))


def _without_weak_unseen(scores: Tensor, pairs: Instances, vocabulary: Any) -> Tensor:
    """`scores` (pairs * predicates), with 0 for unsure triplets of types not seen in training."""
    weak = torch.nonzero((scores >= SCORE_FLOOR) & (scores < UNSEEN_SCORE_FLOOR))[:, 0]
    if not (len(weak) and vocabulary.triplet_counts):
        return scores
    seen = {row[:3] for row in vocabulary.triplet_counts}
    width = len(vocabulary.predicate_classes)
    parts = pairs.subject_classes[weak // width], weak % width, pairs.object_classes[weak // width]
    unseen = [tuple(triplet) not in seen for triplet in torch.stack(parts, 1).tolist()]
    return scores.index_fill(0, weak[torch.tensor(unseen)], 0)


def _echoes(relation: Relation, better: Relation) -> bool:
    """Whether it says the same of a second guess at one entity: another hat on the same head."""
    same_predicate = relation.predicate == better.predicate
    ends = relation.subject, relation.object
    for shared, guess in (ends, ends[::-1]):
        for known, first in ((better.subject, better.object), (better.object, better.subject)):
            if shared is not known or guess is first:
                continue
            a, b = np.array(guess.box), np.array(first.box)
            if (
                guess.name == first.name
                and shared_area(a, b) > ECHO_SHARE * area(np.stack([a, b])).min()
            ):
                return True
            if same_predicate and iou(a, b) > ECHO_IOU:
                return True
    return False


class _Entities:
    """The entities found so far. Rows are the pairs' subjects, followed by their objects."""

    def __init__(self, pairs: Instances, class_names: list[str]) -> None:
        self._pair_count = len(pairs)
        boxes = torch.cat([pairs.subject_boxes.tensor, pairs.object_boxes.tensor])
        self._boxes = boxes.detach().double().numpy()
        self._scores = torch.cat([pairs.subject_scores, pairs.object_scores]).tolist()
        classes = torch.cat([pairs.subject_classes, pairs.object_classes]).tolist()
        self._names = [class_names[position] for position in classes]
        self._overlaps: dict[Entity, list[float]] = {}  # of each entity with every row

    def of_pair(self, pair: int) -> tuple[Entity, Entity] | None:
        """The pair's two entities; None if it does not show two things that can be believed."""
        rows = [pair, pair + self._pair_count]
        boxes = self._boxes[rows]
        if not (boxes[:, 2:] > boxes[:, :2]).all():
            return None
        same_class = self._names[rows[0]] == self._names[rows[1]]
        if same_class and iou(boxes[:1], boxes[1:])[0] >= SAME_ENTITY_IOU:
            return None
        known = [self._find(row) for row in rows]
        if known[0] and known[0] is known[1]:
            return None
        for row, entity, partner in zip(rows, known, known[::-1], strict=True):
            if not entity and self._has_rival(row, partner):
                return None
        return known[0] or self._add(rows[0]), known[1] or self._add(rows[1])

    def _find(self, row: int) -> Entity | None:
        peers = [entity for entity in self._overlaps if entity.name == self._names[row]]
        nearest = max(peers, key=lambda entity: self._overlaps[entity][row], default=None)
        return nearest if nearest and self._overlaps[nearest][row] >= SAME_ENTITY_IOU else None

    def _has_rival(self, row: int, partner: Entity | None) -> bool:
        """Whether a better triplet gave this box another class. A coat may fill the box of the
        person who wears it, so the pair's other end does not count."""
        return any(
            overlaps[row] >= RIVAL_CLASS_IOU and entity is not partner
            for entity, overlaps in self._overlaps.items()
        )

    def _add(self, row: int) -> Entity:
        x1, y1, x2, y2 = (round(side, 2) for side in self._boxes[row].tolist())
        number = len(self._overlaps) + 1
        entity = Entity(number, self._names[row], (x1, y1, x2, y2), self._scores[row])
        self._overlaps[entity] = iou(self._boxes[row], self._boxes).tolist()
        return entity
