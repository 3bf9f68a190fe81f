"""A model's overlapping guesses as entities, so that each thing is one node of the graph."""

from dataclasses import dataclass, field

import numpy as np

from relation_det.metrics.overlaps import area, iou, shared_area
from relation_det.postprocess.graph import Entity
from relation_det.structures import Relations

SAME_ENTITY_IOU = 0.5
RIVAL_CLASS_IOU = 0.8
# For two boxes with one partner: the share of the smaller that lies in the other, or their IoU.
ECHO_SHARE, ECHO_IOU = 0.5, 0.6


@dataclass(eq=False)
class _Node:
    name: str
    score: float
    row: int  # of the box that it shows
    overlaps: list[float]  # its IoU with every row
    shares: list[float]  # how much of the smaller of the two lies in the other
    partners: list[tuple["_Node", str]] = field(default_factory=list)  # and by which predicate


class Merger:
    """Starts from the confident detections, and then takes triplets, best first.

    A box joins the entity of its class that it overlaps most, or starts a new one. Second opinions
    on an entity's class or extent are dropped.
    """

    def __init__(self, relations: Relations, least_confidence: float) -> None:
        found, detected = relations.detections, relations.detected
        parts = [(found, found.scores if relations.confidences is None else relations.confidences)]
        if detected is not None:
            order = np.argsort(-detected.scores, kind="stable")
            confident = detected.take(order[detected.scores[order] >= least_confidence])
            parts.append((confident, confident.scores))
        self._boxes = np.concatenate([part.boxes for part, _ in parts])
        self._scores = np.concatenate([scores for _, scores in parts]).tolist()
        self._names = [str(name) for part, _ in parts for name in part.names]
        self._areas = area(self._boxes)
        self._has_area = (self._boxes[:, 2:] > self._boxes[:, :2]).all(axis=1).tolist()
        self._nodes: list[_Node] = []
        for row in range(len(found), len(self._boxes)):
            if self._has_area[row] and not self._find(row):
                self._nodes.append(self._node(row))

    def entities(self) -> list[Entity]:
        rows = [node.row for node in self._nodes]
        return [
            Entity(number, node.name, tuple(box), node.score)
            for number, (node, box) in enumerate(
                zip(self._nodes, self._boxes[rows].round(2).tolist(), strict=True), start=1
            )
        ]

    def add(self, subject: int, predicate: str, object_: int) -> tuple[int, int] | None:
        """For two rows of the detections, their positions in `entities`; None if the triplet does
        not show two things that can be believed."""
        rows = subject, object_
        if not (self._has_area[subject] and self._has_area[object_]):
            return None
        known = [self._find(row) for row in rows]
        for row, node, partner in zip(rows, known, known[::-1], strict=True):
            if not node and self._has_rival(row, partner):
                return None
            if partner and self._echoes(node, row, predicate, partner):
                return None
        if (
            self._names[subject] == self._names[object_]
            and iou(self._boxes[subject], self._boxes[object_]) >= SAME_ENTITY_IOU
        ) or (known[0] and known[0] is known[1]):
            return None
        first, second = map(self._joined, known, rows)
        first.partners.append((second, predicate))
        second.partners.append((first, predicate))
        return self._nodes.index(first), self._nodes.index(second)

    def _joined(self, node: _Node | None, row: int) -> _Node:
        if node is None:
            self._nodes.append(node := self._node(row))
        elif not node.partners:  # its best triplet has corrected the detector's box
            node.row, (node.overlaps, node.shares) = row, self._overlaps(row)
        return node

    def _node(self, row: int) -> _Node:
        return _Node(self._names[row], self._scores[row], row, *self._overlaps(row))

    def _overlaps(self, row: int) -> tuple[list[float], list[float]]:
        box = self._boxes[row]
        smaller = np.minimum(self._areas[row], self._areas).clip(min=1e-30)
        return iou(box, self._boxes).tolist(), (shared_area(box, self._boxes) / smaller).tolist()

    def _find(self, row: int) -> _Node | None:
        peers = [node for node in self._nodes if node.name == self._names[row]]
        nearest = max(peers, key=lambda node: node.overlaps[row], default=None)
        return nearest if nearest and nearest.overlaps[row] >= SAME_ENTITY_IOU else None

    def _has_rival(self, row: int, partner: _Node | None) -> bool:
        """Whether this box has another class already. A coat may fill the box of the person who
        wears it, so the pair's other end does not count."""
        return any(
            node.overlaps[row] >= RIVAL_CLASS_IOU and node is not partner for node in self._nodes
        )

    def _echoes(self, node: _Node | None, row: int, predicate: str, partner: _Node) -> bool:
        """Whether it is a second guess at one of the partner's: another hat on the same head."""
        row = node.row if node else row
        return any(
            (first.name == self._names[row] and first.shares[row] > ECHO_SHARE)
            or (said == predicate and first.overlaps[row] > ECHO_IOU)
            for first, said in partner.partners
            if first is not node
        )
