"""Prediction rows under the ids that scoring expects."""

from typing import Any

import numpy as np

from relation_det.data.dataset import RelationDataset, types_in
from relation_det.evaluation.rows import prediction_rows
from relation_det.metrics.schema import PredictionRow
from relation_det.utils.errors import InputError
from relation_det.utils.names import ids_by_name


class RowMaker:
    """Uses a dataset's ids, matched to the model's classes by name; without one, the model's.

    Average precision has no cutoff, and the protocol may be chosen later. So the rows hold every
    triplet of a type that the dataset has or lists, or that the model knows; and for a dataset
    without labels, every triplet.
    """

    def __init__(self, vocabulary: Any, dataset: RelationDataset | None, name: str = "") -> None:
        self.vocabulary, self._name = vocabulary, name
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
        self._scored = self._scored_triplets(dataset)
        # A benchmark's ids are fixed. Others shift when an export or a conversion gains a class.
        self._named = bool(has_classes and not target.is_benchmark)
        self._thing_names = dict(zip(target.thing_ids, target.thing_classes, strict=True))
        self._predicate_names = dict(
            zip(target.predicate_ids, target.predicate_classes, strict=True)
        )

    def _scored_triplets(self, dataset: RelationDataset | None) -> np.ndarray | None:
        known = [*getattr(self.vocabulary, "triplet_counts", ())]
        known += getattr(self.vocabulary, "listed_triplets", ())
        ids = {(self._things[s], self._predicates[p], self._things[o]) for s, p, o, *_ in known}
        if dataset:
            own = [triplet[:3] for triplet in dataset.triplet_classes] or types_in(dataset.records)
            if not own:
                return None
            things, predicates = dataset.thing_ids, dataset.predicate_ids
            ids = set() if dataset.is_benchmark else ids
            ids |= {(things[s], predicates[p], things[o]) for s, p, o in own}
        return np.array([triplet for triplet in ids if None not in triplet], np.int64)

    def rows(self, pairs: Any, image_id: int, only_ranked: bool = False) -> list[PredictionRow]:
        """`only_ranked` is for frames sampled from a video, which no ground truth numbers."""
        ids, scored = (self._things, self._predicates), () if only_ranked else self._scored
        rows = prediction_rows(pairs, image_id, *ids, self._groups, scored)
        for row in rows if self._named else ():
            row.predicate_names = [self._predicate_names[id_] for id_ in row.predicate_ids]
            for entity in row.subject, row.object:
                entity.category_name = self._thing_names[entity.category_id]
        return rows

    def _match(self, known: list[str], names: list[str], ids: list[int]) -> list[int | None]:
        if known == names:  # also where a name stands twice
            return list(ids)
        matched = ids_by_name(known, names, ids)
        found = set(matched)
        missing = [name for name, id_ in zip(names, ids, strict=True) if id_ not in found]
        if len(missing) == len(names):
            raise InputError(
                f"{self._name}: the model knows none of the annotation file's classes, such as "
                f"{names[0]!r}. Give a model that was trained on them, or predict on the pictures."
            )
        if missing:
            self.notes.append(
                f"The model does not know {len(missing)} of {len(names)} classes, which count as "
                f"missed: {', '.join(missing[:10])}"
            )
        return matched
