"""From a network's outputs to ranked pairs."""

from typing import NamedTuple

import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.boxes import from_corners, iou, to_corners
from relation_det.modeling.frequency import FrequencyPrior
from relation_det.modeling.layers.heads import LabelSpace, Outputs

DUPLICATE_IOU = 0.4


class Pairs(NamedTuple):
    """M pairs for each of B pictures. A triplet's score is the product of its three scores."""

    subject_boxes: Tensor  # (B, M, 4): x1, y1, x2, y2, as fractions of the picture
    object_boxes: Tensor
    subject_classes: Tensor  # (B, M)
    object_classes: Tensor
    subject_scores: Tensor  # (B, M)
    object_scores: Tensor
    predicate_scores: Tensor  # (B, M, predicates)

    def best_scores(self) -> Tensor:
        """(B, M): of each row's best triplet."""
        return self.subject_scores * self.object_scores * self.predicate_scores.amax(-1)

    def ranking(self) -> Tensor:
        """(B, M): the rows, best first."""
        scores = self.best_scores()
        return scores.topk(scores.shape[1]).indices

    def duplicates(self) -> Tensor:
        """(B, M): whether a row that ranks higher has the same triplet, on much the same boxes."""
        scores = self.best_scores()
        row = torch.arange(scores.shape[1], device=scores.device)
        tied_and_later = (scores[:, :, None] == scores[:, None]) & (row[:, None] > row)
        repeats = (scores[:, :, None] < scores[:, None]) | tied_and_later
        for labels in self.subject_classes, self.object_classes, self.predicate_scores.argmax(-1):
            repeats = repeats & (labels[:, :, None] == labels[:, None])
        for boxes in map(from_corners, (self.subject_boxes, self.object_boxes)):
            repeats = repeats & (iou(boxes[:, :, None], boxes[:, None]) > DUPLICATE_IOU)
        return repeats.any(-1)

    def best_first(self) -> "Pairs":
        order = self.ranking()
        pictures = torch.arange(order.shape[0], device=order.device)[:, None]
        return Pairs(*(field[pictures, order] for field in self))

    def instances(self, picture: int, height: int, width: int) -> Instances:
        """One picture's pairs, with boxes in its pixels."""
        fields = {name: field[picture] for name, field in self._asdict().items()}
        scale = self.subject_boxes.new_tensor([width, height, width, height])
        for name in ("subject_boxes", "object_boxes"):
            fields[name] = Boxes(fields[name] * scale)
        return Instances((height, width), **fields)


class PairReader(nn.Module):
    """Reads the last decoder layer, and averages over the heads with the given name `prefixes`
    (PST's combined inference, section 4.1)."""

    valid: Tensor | None

    def __init__(
        self,
        vocabulary: Vocabulary,
        labels: LabelSpace,
        prefixes: list[str],
        mask_invalid: bool = False,
        classes_per_box: int = 1,
        frequency_strength: float = 0.0,
        duplicate_factor: float = 1.0,
    ) -> None:
        super().__init__()
        self.labels, self.prefixes, self.duplicate_factor = labels, prefixes, duplicate_factor
        self.classes_per_box = min(classes_per_box, labels.things)
        self.prior = FrequencyPrior(vocabulary, frequency_strength) if frequency_strength else None
        self.subject = vocabulary.only_subject if labels.fixed_subject else None
        valid = None
        if mask_invalid and vocabulary.listed_triplets:
            valid = torch.zeros(labels.things, labels.things, labels.predicates, dtype=torch.bool)
            subjects, predicates, objects = torch.tensor(vocabulary.listed_triplets).T
            valid[subjects, objects, predicates] = True
        self.register_buffer("valid", valid, persistent=False)

    def _read(self, outputs: Outputs, name: str) -> Tensor:
        values = torch.stack([outputs[prefix + name][-1] for prefix in self.prefixes])
        if name.endswith("_box"):
            return to_corners(values.mean(0)).clamp(0, 1)
        if name == "predicate_class" and self.labels.multi_label:
            return values.sigmoid().mean(0)
        return values.softmax(-1)[..., :-1].mean(0)

    def forward(self, outputs: Outputs) -> Pairs:
        """Each query gives a row for each combination of its boxes' best classes."""
        object_scores, objects = self._read(outputs, "object_class").topk(self.classes_per_box)
        if self.subject is None:
            subject_scores, subjects = self._read(outputs, "subject_class").topk(
                self.classes_per_box
            )
        else:
            subject_scores = torch.ones_like(object_scores[..., :1])
            subjects = torch.full_like(objects[..., :1], self.subject)
        subjects, objects = _combinations(subjects, objects)
        rows_per_query = subjects.shape[1] // object_scores.shape[1]
        subject_boxes, object_boxes, predicates = (
            self._read(outputs, name).repeat_interleave(rows_per_query, 1)
            for name in ("subject_box", "object_box", "predicate_class")
        )
        if self.valid is not None:
            predicates = predicates * self.valid[subjects, objects]
        if self.prior is not None:
            predicates = predicates * self.prior(subjects, objects)
        scores = _combinations(subject_scores, object_scores)
        pairs = Pairs(subject_boxes, object_boxes, subjects, objects, *scores, predicates)
        if self.duplicate_factor == 1:
            return pairs
        factors = torch.where(pairs.duplicates(), self.duplicate_factor, 1.0)
        return pairs._replace(predicate_scores=predicates * factors[..., None])


def _combinations(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """(B, M, a) and (B, M, b) -> twice (B, M * a * b)"""
    first, second = torch.broadcast_tensors(first[..., None], second[..., None, :])
    return first.flatten(1), second.flatten(1)
