"""The graph of a model that runs inside a Detectron2 script."""

from typing import Any

from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.graph_builder import MAX_RELATIONS, GraphBuilder
from relation_det.structures import Relations


def build_graph(
    pairs: Any, vocabulary: Any, min_score: float | None = None, max_relations: int = MAX_RELATIONS
) -> SceneGraph:
    """From the `Instances` that a model gives as "relations"; `vocabulary` is the model's."""
    relations = Relations.from_instances(pairs, vocabulary.thing_classes)
    return GraphBuilder(vocabulary)(relations, min_score, max_relations)
