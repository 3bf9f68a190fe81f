"""Prediction rows under the ids that scoring expects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from relation_det.data.dataset import RelationDataset, types_in
from relation_det.metrics.schema import PredictionRow
from relation_det.postprocess.rows import prediction_rows
from relation_det.structures import Relations
from relation_det.utils.errors import InputError
from relation_det.utils.names import ids_by_name, predicates_by_name


class RowMaker:
    """Uses a dataset's ids, matched to the model's classes by name; without one, the model's.

    Average precision has no cutoff, and the protocol may be chosen later. So the rows hold every
    triplet of a type that the dataset has or lists, or that the model knows; and for a dataset
    that lists predicates but has no labels, every triplet.
    """

    def __init__(
        self, vocabulary: Any, dataset: RelationDataset | None, name: str = "", given: bool = False
    ) -> None:
        """With `given` boxes the classes are theirs, and a new one gets a new id."""
        self.vocabulary, self._name = vocabulary, name
        self.notes: list[str] = []
        things: Any = dataset if dataset and dataset.thing_classes else vocabulary
        predicates: Any = dataset if dataset and dataset.predicate_classes else vocabulary
        # Id -> name.
        self.things = dict(zip(things.thing_ids, things.thing_classes, strict=True))
        self.predicates = dict(
            zip(predicates.predicate_ids, predicates.predicate_classes, strict=True)
        )
        self._takes_new_classes = given and predicates is not dataset
        self._ids_of_names: dict[tuple[str, ...], list[int | None]] = {}
        self._own_things = self._matched(vocabulary.thing_classes)
        self._predicates = self._predicate_ids(dataset)
        if not given:
            self._note_unknown(self.things, self._own_things)
        self._note_unknown(self.predicates, self._predicates)

        group_of = dict(zip(predicates.predicate_ids, predicates.predicate_groups, strict=False))
        self._groups = [group_of.get(id_) for id_ in self._predicates]
        self._scored = self._scored_triplets(dataset)
        # Given boxes are related both ways, but Action Genome's pairs all have the person first.
        self._only_subject = None
        if dataset and dataset.reversed_predicates:
            subjects = {dataset.thing_ids[triplet[0]] for triplet in types_in(dataset.records)}
            self._only_subject = subjects.pop() if len(subjects) == 1 else None
        # A benchmark's ids are fixed. Others shift when an export or a conversion gains a class.
        self._named = given if dataset is None else not dataset.is_benchmark

    def rows(
        self, relations: Relations, image_id: int, only_ranked: bool = False, given: bool = False
    ) -> list[PredictionRow]:
        """`only_ranked` is for frames sampled from a video, which no ground truth numbers."""
        ids = self._thing_ids(tuple(relations.detections.class_names)), self._predicates
        scored = () if only_ranked else self._scored
        if self._only_subject is not None and relations.detections.are_distinct:
            relations = self._with_that_subject(relations, ids[0])
        rows = prediction_rows(relations, image_id, *ids, self._groups, scored, given)
        for row in rows if self._named else ():
            row.predicate_names = [self.predicates[id_] for id_ in row.predicate_ids]
            for entity in row.subject, row.object:
                entity.category_name = self.things[entity.category_id]
        return rows

    def _with_that_subject(self, relations: Relations, ids: list[int | None]) -> Relations:
        is_subject = np.array([id_ == self._only_subject for id_ in ids], bool)
        subjects = relations.pairs[:, 0]
        labels = relations.detections.labels[subjects]
        kept = is_subject[labels]
        return replace(
            relations,
            pairs=relations.pairs[kept],
            predicate_scores=relations.predicate_scores[kept],
        )

    def _thing_ids(self, names: tuple[str, ...]) -> list[int | None]:
        if names not in self._ids_of_names:
            if self._takes_new_classes:
                new = dict.fromkeys(name for name in names if name not in self.things.values())
                self.things |= dict(enumerate(new, max(self.things, default=0) + 1))
            self._ids_of_names = {names: self._matched(names)}
        return self._ids_of_names[names]

    def _matched(self, names: Sequence[str]) -> list[int | None]:
        if list(names) == list(self.things.values()):  # also where a name stands twice
            return list(self.things)
        return ids_by_name(names, list(self.things.values()), list(self.things))

    def _predicate_ids(self, dataset: RelationDataset | None) -> list[int | None]:
        own, names, ids = (
            self.vocabulary.predicate_classes,
            [*self.predicates.values()],
            [*self.predicates],
        )
        if own == names:
            return list(ids)
        uses = (
            Counter(p for record in dataset.records for _, p, _ in record["relations"])
            if dataset
            else Counter()
        )
        places = predicates_by_name(own, names, [uses[at] for at in range(len(names))])
        # Of two of the model's predicates that fit one of the file's, one that is spelt alike wins.
        exact = ids_by_name(own, names, range(len(names)))
        owner = {
            at: mine
            for found in (places[::-1], exact[::-1])
            for mine, at in zip(reversed(range(len(own))), found, strict=True)
        }
        return [
            None if at is None or owner[at] != mine else ids[at] for mine, at in enumerate(places)
        ]

    def _scored_triplets(self, dataset: RelationDataset | None) -> np.ndarray | None:
        known = [*getattr(self.vocabulary, "triplet_counts", ())]
        known += getattr(self.vocabulary, "listed_triplets", ())
        ids = {
            (self._own_things[s], self._predicates[p], self._own_things[o]) for s, p, o, *_ in known
        }
        if dataset and dataset.predicate_classes:
            own = [triplet[:3] for triplet in dataset.triplet_classes] or types_in(dataset.records)
            if not own:
                return None
            things, predicates = dataset.thing_ids, dataset.predicate_ids
            ids = set() if dataset.is_benchmark else ids
            ids |= {(things[s], predicates[p], things[o]) for s, p, o in own}
        return np.array([triplet for triplet in ids if None not in triplet], np.int64)

    def _note_unknown(self, names: dict[int, str], matched: list[int | None]) -> None:
        missing = [names[id_] for id_ in sorted(names.keys() - set(matched))]
        if len(missing) == len(names):
            raise InputError(
                f"{self._name}: the model knows none of the annotation file's classes, such as "
                f"{missing[0]!r}. Give a model trained on them, or predict on the pictures."
            )
        if missing:
            self.notes.append(
                f"The model does not know {len(missing)} of {len(names)} classes, which count as "
                f"missed: {', '.join(missing[:10])}"
            )
