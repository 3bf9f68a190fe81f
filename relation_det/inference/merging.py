"""The graph of a model that runs inside a Detectron2 script."""

from collections.abc import Mapping
from typing import Any

from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.graph_builder import GraphBuilder, GraphSettings
from relation_det.structures import Relations


def build_graph(
    pairs: Any,
    vocabulary: Any,
    min_score: float | None = None,
    max_relations: int | None = None,
    *,
    calibration: Mapping[str, Any] | None = None,
    precision: float | None = None,
) -> SceneGraph:
    """From a model's "indexed_relations"; `vocabulary` and `calibration` are the model's.

    Its "relations" do too, but lack the detector's scores and the entities that are in no pair.
    """
    if not isinstance(pairs, Relations):
        pairs = Relations.from_instances(pairs, vocabulary.thing_classes)
    settings = GraphSettings(precision, min_score, max_relations)
    return GraphBuilder(vocabulary, calibration, settings)(pairs)
