"""How a frame fares against its ground truth."""

from dataclasses import replace
from itertools import count, product
from string import ascii_uppercase
from typing import Any

from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.writer import to_scene_graph
from relation_det.metrics.failures import find_failures
from relation_det.metrics.precision import PrecisionProtocol
from relation_det.metrics.protocols import find_protocol
from relation_det.metrics.schema import PredictionRow
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.truth import match_entities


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


def under_predicted_ids(truth: SceneGraph, graph: SceneGraph, hits: list[int | None]) -> SceneGraph:
    """Each true entity with the id of the predicted one that fits it, or else with letters.

    `hits` are those of the graph's relations, whose ends go before other fits.
    """
    pairs = [
        pair
        for mine, at in zip(graph, hits, strict=True)
        if at is not None
        for true in [truth.relations[at]]
        for pair in ((true.subject, mine.subject), (true.object, mine.object))
    ]
    fits = zip(graph.entities, match_entities(graph, truth), strict=True)
    pairs += [(truth.entities[at], mine) for mine, at in fits if at is not None]
    ids: dict[int, Any] = {}
    for true, mine in pairs:
        if mine.id not in ids.values():
            ids.setdefault(true.id, mine.id)
    letters: Any = ("".join(some) for n in count(1) for some in product(ascii_uppercase, repeat=n))
    return truth.with_ids(ids[e.id] if e.id in ids else next(letters) for e in truth.entities)
