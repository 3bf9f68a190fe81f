"""How a frame fares against its ground truth."""

from dataclasses import replace

import numpy as np

from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.writer import to_scene_graph
from relation_det.metrics.failures import find_failures
from relation_det.metrics.overlaps import pair_overlap
from relation_det.metrics.precision import PrecisionProtocol
from relation_det.metrics.protocols import find_protocol
from relation_det.metrics.schema import PredictionRow
from relation_det.postprocess.graph import Relation, SceneGraph
from relation_det.utils.names import plain_name, predicate_key

_SAME_BOX = 0.5


def _uses_average_precision(dataset: RelationDataset) -> bool:
    return isinstance(find_protocol(dataset.protocol), PrecisionProtocol)


def judge(
    record: Record, dataset: RelationDataset, rows: list[PredictionRow]
) -> tuple[SceneGraph, list[str]]:
    """A frame's true graph, and for each relation of it, "found" or the kind of failure."""
    # A relation that is labelled twice is shown, and judged, once.
    record = record | {"relations": list(dict.fromkeys(map(tuple, record["relations"])))}
    # Recall ignores the list of types, whose thousands of rows would be read for each frame.
    types = dataset.triplet_classes if _uses_average_precision(dataset) else []
    alone = replace(dataset, records=[record], triplet_classes=types)
    failures = find_failures(dataset.protocol, to_scene_graph(alone), rows)
    kinds = {failure["relation_id"]: failure["kind"] for failure in failures}
    truth = SceneGraph.from_record(record, dataset)
    return truth, [kinds.get(number, "found") for number in range(1, len(truth) + 1)]


def are_in(truth: SceneGraph, graph: SceneGraph) -> list[bool]:
    """For each of the graph's relations: does the truth have it, with both boxes near enough?"""

    def boxes(of: SceneGraph) -> np.ndarray:
        ends = [(each.subject.box, each.object.box) for each in of]
        return np.array(ends, float).reshape(-1, 2, 4).transpose(1, 0, 2)

    def same_names(a: Relation, b: Relation) -> bool:
        first, second = (
            (
                plain_name(one.subject.name),
                predicate_key(one.predicate),
                plain_name(one.object.name),
            )
            for one in (a, b)
        )
        return first == second

    fits = pair_overlap(*boxes(graph)[:, :, None], *boxes(truth)[:, None]) >= _SAME_BOX
    return [
        any(same_names(relation, truth.relations[at]) for at in np.flatnonzero(row))
        for relation, row in zip(graph, fits, strict=True)
    ]
