"""A batch's ground truth as padded tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from relation_det.modeling.boxes import from_corners, relation_region

Sample = Mapping[str, Any]
Row = tuple[int, int, list[int]]  # subject, object, predicates


class Totals(NamedTuple):
    """What losses are divided by. They count the whole batch, over all passes and processes."""

    pictures: int
    targets: int
    labels: int
    entities: int


class Targets(NamedTuple):
    values: dict[str, Tensor]  # name -> (B, T, ...), padded to the largest count
    counts: list[int]


@dataclass(frozen=True)
class TargetBuilder:
    """One target per pair if `multi_label`, else one per triplet. Repeats count once."""

    predicates: int
    multi_label: bool
    region_iou_threshold: float = 1.0
    # (subject, predicate, object) -> class. All other triplets share the class after the last.
    triplet_types: Mapping[tuple[int, int, int], int] | None = None

    def rows(self, relations: Sequence[Sequence[int]]) -> list[Row]:
        triplets = sorted({tuple(relation) for relation in relations})
        if not self.multi_label:
            return [(subject, object_, [predicate]) for subject, predicate, object_ in triplets]
        pairs: dict[tuple[int, int], list[int]] = {}
        for subject, predicate, object_ in triplets:
            pairs.setdefault((subject, object_), []).append(predicate)
        return [(*pair, predicates) for pair, predicates in pairs.items()]

    def totals(self, samples: Sequence[Sample]) -> Totals:
        rows = [row for sample in samples for row in self.rows(sample["relations"])]
        entities = sum(len(sample["instances"]) for sample in samples)
        return Totals(len(samples), len(rows), sum(len(row[2]) for row in rows), entities)

    def __call__(self, samples: Sequence[Sample], device: torch.device) -> tuple[Targets, Targets]:
        """The targets of the pairs, and those of the entities."""
        instances = [sample["instances"] for sample in samples]
        # A spare row at the end keeps padding valid, even in a batch with no box at all.
        corners = pad_sequence(
            [*(one.gt_boxes.tensor for one in instances), torch.zeros(1, 4)], True
        )
        spare = torch.zeros(1, dtype=torch.long)
        classes = pad_sequence([*(one.gt_classes for one in instances), spare], True)[:-1]
        sizes = torch.tensor([one.image_size[::-1] * 2 for one in instances])
        boxes = from_corners(corners[:-1] / sizes[:, None])

        rows = [self.rows(sample["relations"]) for sample in samples]
        longest = max(1, *map(len, rows))
        table = torch.tensor(
            [
                [(s, o, predicates[0]) for s, o, predicates in own]
                + [(0, 0, 0)] * (longest - len(own))
                for own in rows
            ]
        )
        picture = torch.arange(len(samples))[:, None]
        subjects, objects, predicates = table.unbind(-1)
        pairs = {
            "subject_class": classes[picture, subjects],
            "object_class": classes[picture, objects],
            "subject_box": boxes[picture, subjects],
            "object_box": boxes[picture, objects],
            "predicate_class": self._multi_hot(rows, longest) if self.multi_label else predicates,
        }
        pairs["region_box"] = relation_region(
            pairs["subject_box"], pairs["object_box"], self.region_iou_threshold
        )
        if (types := self.triplet_types) is not None:
            triplets = torch.stack([pairs["subject_class"], predicates, pairs["object_class"]], -1)
            pairs["triplet_class"] = torch.tensor(
                [[types.get(tuple(one), len(types)) for one in own] for own in triplets.tolist()]
            )

        def moved(values: dict[str, Tensor], counts: list[int]) -> Targets:
            return Targets({k: v.to(device, non_blocking=True) for k, v in values.items()}, counts)

        entities = {"entity_class": classes, "entity_box": boxes}
        return moved(pairs, list(map(len, rows))), moved(entities, list(map(len, instances)))

    def _multi_hot(self, rows: list[list[Row]], longest: int) -> Tensor:
        labels = torch.zeros(len(rows), longest, self.predicates)
        ones = [
            (picture, index, predicate)
            for picture, own in enumerate(rows)
            for index, (_, _, predicates) in enumerate(own)
            for predicate in predicates
        ]
        labels[torch.tensor(ones, dtype=torch.long).view(-1, 3).unbind(1)] = 1
        return labels
