"""From ranked relations to a graph in which each thing is one node."""

from dataclasses import replace
from typing import Any

import numpy as np

from relation_det.metrics.overlaps import area, iou, shared_area
from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.structures import Detections, Relations

MAX_RELATIONS = 10
# A model's scores may peak near 1 or near 0.02, so the default threshold follows each
# picture's best triplet. The floor keeps a picture with nothing in it empty.
SHARE_OF_BEST_SCORE, SCORE_FLOOR = 0.3, 0.01
# A weak triplet of a type that training never showed is nearly always nonsense.
UNSEEN_SCORE_FLOOR = 0.05
SAME_ENTITY_IOU = 0.5
RIVAL_CLASS_IOU = 0.8
# For two boxes with one partner: the share of the smaller that lies in the other, or their IoU.
ECHO_SHARE, ECHO_IOU = 0.5, 0.6
_CANDIDATES = 500  # most of a model's best triplets repeat one another


class GraphBuilder:
    def __init__(self, vocabulary: Any) -> None:
        """`vocabulary` is the model's."""
        things = vocabulary.thing_classes
        self._predicates, self._reversed = (
            vocabulary.predicate_classes,
            vocabulary.reversed_predicates,
        )
        self._seen = {(things[s], p, things[o]) for s, p, o, _ in vocabulary.triplet_counts}
        self._known = set(things) if self._seen else set()

    def __call__(
        self,
        relations: Relations,
        min_score: float | None = None,
        max_relations: int = MAX_RELATIONS,
    ) -> SceneGraph:
        """Triplets are taken best first. Distinct detections all become entities, as they are.

        Among a model's own, a box joins the entity of its class that it overlaps most, or starts a
        new one; and second opinions on an entity's class or extent are dropped.
        """
        found = relations.detections
        entities = _AsGiven(found) if found.are_distinct else _Merged(found)
        edges: dict[tuple[int, str, int], Relation] = {}
        for pair, predicate, score in self._best_triplets(relations, min_score, max_relations):
            name, ends = self._predicates[predicate], entities.of_pair(*relations.pairs[pair])
            if ends is None:
                continue
            subject, object_ = ends[::-1] if name in self._reversed else ends
            edge = Relation(subject, name, object_, score, pair)
            if found.are_distinct or not any(_echoes(edge, better) for better in edges.values()):
                edges.setdefault((subject.id, name, object_.id), edge)
            if len(edges) == max_relations:
                break
        height, width = relations.image_size
        return entities.completed(SceneGraph(int(width), int(height), (), tuple(edges.values())))

    def _best_triplets(
        self, relations: Relations, min_score: float | None, max_relations: int
    ) -> list[tuple[int, int, float]]:
        """(pair, predicate, score)"""
        scores = np.nan_to_num(relations.predicate_scores * relations.pair_scores()[:, None])
        if min_score is None:
            min_score = max(SCORE_FLOOR, SHARE_OF_BEST_SCORE * scores.max(initial=0))
            names = relations.detections.names
            for pair, predicate in np.argwhere(
                (scores >= min_score) & (scores < UNSEEN_SCORE_FLOOR)
            ):
                subject, object_ = (names[end] for end in relations.pairs[pair])
                if {subject, object_} <= self._known and (
                    subject,
                    predicate,
                    object_,
                ) not in self._seen:
                    scores[pair, predicate] = 0
        flat, count = scores.ravel(), max(_CANDIDATES, 10 * max_relations)
        if len(flat) > count:
            min_score = max(min_score, np.partition(flat, -count)[-count])
        passing = np.flatnonzero((flat >= min_score) & (flat > 0))
        ranked = passing[np.argsort(-flat[passing], kind="stable")[:count]]
        pairs, predicates = np.divmod(ranked, scores.shape[1])
        return list(zip(pairs.tolist(), predicates.tolist(), flat[ranked].tolist(), strict=True))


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


class _AsGiven:
    """Each detection is an entity, whose id is its track's, or its position from 1."""

    def __init__(self, found: Detections) -> None:
        ids = range(1, len(found) + 1) if found.track_ids is None else found.track_ids.tolist()
        fields = ids, map(str, found.names), map(tuple, found.boxes.tolist()), found.scores.tolist()
        self._entities = tuple(map(Entity, *fields))

    def of_pair(self, subject: int, object_: int) -> tuple[Entity, Entity]:
        return self._entities[subject], self._entities[object_]

    def completed(self, graph: SceneGraph) -> SceneGraph:
        return replace(graph, entities=self._entities)


class _Merged:
    """The entities found so far among detections that may repeat each other."""

    def __init__(self, found: Detections) -> None:
        self._boxes, self._scores = found.boxes, found.scores.tolist()
        self._names = list(map(str, found.names))
        self._overlaps: dict[Entity, list[float]] = {}  # of each entity with every detection

    def completed(self, graph: SceneGraph) -> SceneGraph:
        graph = graph.with_relations(graph.relations)
        return graph.with_ids(range(1, len(graph.entities) + 1))

    def of_pair(self, subject: int, object_: int) -> tuple[Entity, Entity] | None:
        """The pair's two entities; None if it does not show two things that can be believed."""
        rows = [subject, object_]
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
