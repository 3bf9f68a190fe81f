"""What a model takes from its training data, and carries in its checkpoint."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from relation_det.data.dataset import RelationDataset, triplet_types


class Vocabulary(msgspec.Struct, frozen=True):
    """Classes are counted by their positions in `thing_classes` and `predicate_classes`."""

    thing_classes: list[str]
    predicate_classes: list[str]
    # The ids that predictions give those classes.
    thing_ids: list[int]
    predicate_ids: list[int]
    predicate_groups: list[str] = []
    reversed_predicates: list[str] = []
    # (subject, predicate, object, how many) for each type of triplet in the training data.
    triplet_counts: list[tuple[int, int, int, int]] = []
    # The (subject, predicate, object) types that the dataset lists, seen or not.
    listed_triplets: list[tuple[int, int, int]] = []
    has_video: bool = False

    @property
    def only_subject(self) -> int | None:
        """The class of every training subject, if they share one."""
        subjects = {triplet[0] for triplet in self.triplet_counts or self.listed_triplets}
        return subjects.pop() if len(subjects) == 1 else None

    @classmethod
    def of(cls, datasets: Sequence[RelationDataset]) -> "Vocabulary":
        """From datasets that have the same classes."""
        first = datasets[0]
        records = [record for dataset in datasets for record in dataset.records]
        counts = Counter(triplet for record in records for triplet in triplet_types(record))
        return cls(
            list(first.thing_classes),
            list(first.predicate_classes),
            list(first.thing_ids),
            list(first.predicate_ids),
            list(first.predicate_groups),
            list(first.reversed_predicates),
            [(*triplet, count) for triplet, count in sorted(counts.items())],
            sorted({listed[:3] for dataset in datasets for listed in dataset.triplet_classes}),
            any(record.get("video_id") is not None for record in records),
        )
