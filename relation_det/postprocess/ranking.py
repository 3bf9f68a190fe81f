"""From a model's pairs to the ranked graph, from which a threshold then picks."""

from typing import Any

import numpy as np

from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.postprocess.merging import Merger
from relation_det.structures import Detections, Relations

RANKED_RELATIONS, RANKED_PER_GIVEN_BOX = 100, 5
CONFIDENT = 0.5
_CANDIDATES_PER_RELATION = 5  # most of a model's best triplets repeat one another


def ranked_graph(
    relations: Relations,
    vocabulary: Any,
    least_confidence: float = CONFIDENT,
    least_count: int = 0,
) -> SceneGraph:
    """The best relations, however weak, with their entities and every confident detection.

    Distinct detections all become entities, as they are. `vocabulary` is the model's.
    """
    found, predicates = relations.detections, vocabulary.predicate_classes
    merger = None if found.are_distinct else Merger(relations, least_confidence)
    count = max(RANKED_RELATIONS, least_count, 0 if merger else RANKED_PER_GIVEN_BOX * len(found))
    rows = relations.pairs.tolist()
    edges: dict[tuple[int, str, int], tuple[float, int]] = {}
    for pair, predicate, score in _best_triplets(relations, _CANDIDATES_PER_RELATION * count):
        name, (subject, object_) = predicates[predicate], rows[pair]
        if ends := merger.add(subject, name, object_) if merger else (subject, object_):
            subject, object_ = ends[::-1] if name in vocabulary.reversed_predicates else ends
            edges.setdefault((subject, name, object_), (score, pair))
        if len(edges) == count:
            break
    entities = merger.entities() if merger else _as_given(found)
    height, width = relations.image_size
    return SceneGraph(
        int(width),
        int(height),
        tuple(entities),
        tuple(Relation(entities[s], p, entities[o], *rest) for (s, p, o), rest in edges.items()),
        classes=tuple(found.class_names or vocabulary.thing_classes),
        predicates=tuple(predicates),
    )


def _best_triplets(relations: Relations, count: int) -> list[tuple[int, int, float]]:
    """(pair, predicate, score)"""
    of_pairs = relations.pair_scores()[:, None]
    scores = np.nan_to_num(relations.predicate_scores * of_pairs)
    flat = scores.ravel()
    least = np.partition(flat, -count)[-count] if len(flat) > count else 0
    passing = np.flatnonzero((flat >= least) & (flat > 0))
    passed = flat[passing]
    order = np.argsort(-passed, kind="stable")[:count]
    ranked = passing[order]
    pairs, predicates = np.divmod(ranked, scores.shape[1])
    return list(zip(pairs.tolist(), predicates.tolist(), flat[ranked].tolist(), strict=True))


def _as_given(found: Detections) -> list[Entity]:
    """Each one's id is its track's, or its position from 1."""
    ids = range(1, len(found) + 1) if found.track_ids is None else found.track_ids.tolist()
    fields = ids, map(str, found.names), map(tuple, found.boxes.tolist()), found.scores.tolist()
    return list(map(Entity, *fields))
