"""Which of a graph's relations and entities are in the ground truth."""

from collections.abc import Hashable, Sequence

import numpy as np

from relation_det.metrics.overlaps import iou
from relation_det.postprocess.graph import Box, Relation, SceneGraph
from relation_det.utils.names import plain_name, predicate_key

HIT_IOU = 0.5

type _Item = tuple[Hashable, tuple[Box, ...]]


def match_relations(graph: SceneGraph, truth: SceneGraph) -> list[int | None]:
    """For each relation in turn, the position of the true one that it hits, if that is free."""

    def item(relation: Relation) -> _Item:
        subject, object_ = relation.subject, relation.object
        names = (
            plain_name(subject.name),
            predicate_key(relation.predicate),
            plain_name(object_.name),
        )
        return names, (subject.box, object_.box)

    return _match(list(map(item, graph)), list(map(item, truth)))


def match_entities(graph: SceneGraph, truth: SceneGraph) -> list[int | None]:
    """The same for each entity."""
    return _match(*([(plain_name(e.name), (e.box,)) for e in of.entities] for of in (graph, truth)))


def _match(predicted: Sequence[_Item], true: Sequence[_Item]) -> list[int | None]:
    free: dict[Hashable, list[int]] = {}
    for at, (names, _) in enumerate(true):
        free.setdefault(names, []).append(at)

    def take(names: Hashable, boxes: tuple[Box, ...]) -> int | None:
        if not (peers := free.get(names)):
            return None
        overlaps = iou(np.array(boxes, float), np.array([true[at][1] for at in peers], float))
        overlaps = overlaps.min(axis=1)
        return peers.pop(overlaps.argmax()) if overlaps.max() >= HIT_IOU else None

    return [take(*item) for item in predicted]
