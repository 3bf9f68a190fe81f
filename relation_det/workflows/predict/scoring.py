"""Prediction rows under the ids that scoring expects, and how a frame fares against its truth."""

from dataclasses import replace
from typing import Any

import numpy as np
from detectron2.structures import Instances

from relation_det.data.dataset import Record, RelationDataset, ids_by_name, types_in
from relation_det.data.writer import to_scene_graph
from relation_det.evaluation.rows import prediction_rows
from relation_det.inference.graph import Relation, SceneGraph
from relation_det.metrics.errors import InputError
from relation_det.metrics.failures import find_failures
from relation_det.metrics.overlaps import pair_overlap
from relation_det.metrics.precision import PrecisionProtocol
from relation_det.metrics.protocols import find_protocol
from relation_det.metrics.schema import PredictionRow

_SAME_BOX = 0.5


class RowMaker:
    """Uses the ids of the input's annotation file, matched by name; without one, the model's."""

    def __init__(self, vocabulary: Any, dataset: RelationDataset | None) -> None:
        self.vocabulary = vocabulary
        self.notes: list[str] = []
        has_classes = dataset and dataset.thing_classes and dataset.predicate_classes
        target: Any = dataset if has_classes else vocabulary
        self.classes = target
        self._things = self._match(vocabulary.thing_classes, target.thing_classes, target.thing_ids)
        self._predicates = self._match(
            vocabulary.predicate_classes, target.predicate_classes, target.predicate_ids
        )
        group_of = dict(zip(target.predicate_ids, target.predicate_groups, strict=False))
        self._groups = [group_of.get(id_) for id_ in self._predicates]
        self._scored = np.array(_scored_triplets(target) if has_classes else [], np.int64)

    def rows(self, pairs: Instances, image_id: int) -> list[PredictionRow]:
        ids = self._things, self._predicates
        return prediction_rows(pairs, image_id, *ids, self._groups, self._scored)

    def _match(self, known: list[str], names: list[str], ids: list[int]) -> list[int | None]:
        matched = ids_by_name(known, names, ids)
        found = set(matched)
        missing = [name for name, id_ in zip(names, ids, strict=True) if id_ not in found]
        if len(missing) == len(names):
            raise InputError(
                f"the model knows none of the annotation file's classes, such as {names[0]!r}. "
                "Give --weights trained on them, or give the pictures' folder as the input."
            )
        if missing:
            self.notes.append(
                f"The model does not know {len(missing)} of the file's {len(names)} classes: "
                + ", ".join(missing[:10])
            )
        return matched


def _uses_average_precision(dataset: RelationDataset) -> bool:
    return isinstance(find_protocol(dataset.protocol), PrecisionProtocol)


def _scored_triplets(dataset: RelationDataset) -> list[tuple[int, int, int]]:
    """The types whose every prediction counts, because average precision has no cutoff."""
    if not _uses_average_precision(dataset):
        return []
    types = [triplet[:3] for triplet in dataset.triplet_classes] or types_in(dataset.records)
    things, predicates = dataset.thing_ids, dataset.predicate_ids
    return [(things[s], predicates[p], things[o]) for s, p, o in types]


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
        names = [(each.subject.name, each.predicate, each.object.name) for each in (a, b)]
        return all(ids_by_name([x], [y], [1]) == [1] for x, y in zip(*names, strict=True))

    fits = pair_overlap(*boxes(graph)[:, :, None], *boxes(truth)[:, None]) >= _SAME_BOX
    return [
        any(same_names(relation, truth.relations[at]) for at in np.flatnonzero(row))
        for relation, row in zip(graph, fits, strict=True)
    ]
