"""The terms of a set loss. Each gives a matching cost and a loss.

Outputs are (L, B, M, .), for L decoder layers and M queries; targets are (B, T, .). A cost is
(L, B, M, T). A loss is summed over the layers.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.boxes import generalized_iou, iou
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.losses.targets import Totals

FORBIDDEN = 1e4
"""A cost that rules a match out."""


class Match(NamedTuple):
    """Four indices of equal length: each matched query, and its target."""

    layer: Tensor
    picture: Tensor
    query: Tensor
    target: Tensor

    def of_outputs(self, values: Tensor) -> Tensor:
        return values[self.layer, self.picture, self.query]

    def of_targets(self, values: Tensor) -> Tensor:
        return values[self.picture, self.target]

    def spread(self, targets: Tensor, background: Tensor) -> Tensor:
        """`background` (L, B, M, ...), with each matched query's target written in."""
        return background.index_put_(self[:3], self.of_targets(targets))


class Term(Protocol):
    def cost(self, outputs: Outputs, targets: Outputs) -> Tensor | float: ...

    def loss(self, outputs: Outputs, targets: Outputs, match: Match, totals: Totals) -> Outputs: ...


@dataclass(frozen=True)
class ClassTerm:
    """Softmax cross-entropy. Unmatched queries learn the last class, at a lower weight."""

    output: str
    target: str
    weight: float
    no_object_weight: float
    in_matching: bool = True

    def cost(self, outputs: Outputs, targets: Outputs) -> Tensor | float:
        if not self.in_matching:
            return 0.0
        probabilities = outputs[self.output].softmax(-1)
        classes = targets[self.target][None, :, None].expand(*probabilities.shape[:3], -1)
        return -self.weight * probabilities.gather(-1, classes)

    def loss(self, outputs: Outputs, targets: Outputs, match: Match, totals: Totals) -> Outputs:
        logits = outputs[self.output]
        *shape, count = logits.shape
        classes = match.spread(targets[self.target], match.query.new_full(shape, count - 1))
        losses = F.cross_entropy(logits.flatten(0, 2), classes.flatten(), reduction="none")
        weights = torch.where(classes.flatten() == count - 1, self.no_object_weight, 1.0)
        unmatched = max(totals.pictures * shape[2] - totals.targets, 0)
        total_weight = totals.targets + self.no_object_weight * unmatched or 1
        return {self.target: self.weight * (losses * weights).sum() / total_weight}


@dataclass(frozen=True)
class LabelsTerm:
    """Several labels a query: binary cross-entropy, or QPIC's focal loss, both from logits."""

    output: str
    target: str
    weight: float
    focal: bool
    per_label: bool  # divide by the number of true labels, not of all logits

    def cost(self, outputs: Outputs, targets: Outputs) -> Tensor:
        """Minus the average of: mean p over the true labels, and mean 1 - p over the rest."""
        probabilities, labels = outputs[self.output].sigmoid(), targets[self.target]
        true, false = (part / (part.sum(-1, keepdim=True) + 1e-4) for part in (labels, 1 - labels))
        return -self.weight / 2 * (probabilities @ true.mT + (1 - probabilities) @ false.mT)

    def loss(self, outputs: Outputs, targets: Outputs, match: Match, totals: Totals) -> Outputs:
        logits = outputs[self.output]
        labels = match.spread(targets[self.target], torch.zeros_like(logits))
        losses = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        if self.focal:
            losses = losses * (labels - logits.sigmoid()).square()
        count = max(totals.labels, 1) if self.per_label else totals.pictures * logits[0, 0].numel()
        return {self.target: self.weight * losses.sum() / count}


@dataclass(frozen=True)
class BoxTerm:
    """L1 and generalised IoU of some boxes.

    `matching` says how their costs combine: "sum" (both papers), "max" (QPIC) or "none".
    """

    boxes: dict[str, str]  # output -> target
    l1_weight: float
    giou_weight: float
    matching: str = "sum"

    def cost(self, outputs: Outputs, targets: Outputs) -> Tensor | float:
        if self.matching == "none":
            return 0.0
        # Queries run along the last axis, and coordinates lie apart, so that long rows vectorise.
        predicted = torch.stack([outputs[name].mT for name in self.boxes]).mT[:, :, :, None]
        true = torch.stack([targets[name] for name in self.boxes.values()])[:, None, :, :, None]
        x, y, w, h = ((predicted[..., axis] - true[..., axis]).abs() for axis in range(4))
        l1 = x + y + w + h
        combine = torch.sum if self.matching == "sum" else torch.amax
        giou = generalized_iou(predicted, true)
        return (self.l1_weight * combine(l1, 0) + self.giou_weight * combine(-giou, 0)).mT

    def loss(self, outputs: Outputs, targets: Outputs, match: Match, totals: Totals) -> Outputs:
        predicted = match.of_outputs(torch.stack([outputs[name] for name in self.boxes], -2))
        true = match.of_targets(torch.stack([targets[name] for name in self.boxes.values()], -2))
        count = max(totals.targets, 1)
        return {
            "l1": self.l1_weight * (predicted - true).abs().sum() / count,
            "giou": self.giou_weight * (1 - generalized_iou(predicted, true)).sum() / count,
        }


@dataclass(frozen=True)
class OverlapGate:
    """Forbids a match unless both boxes overlap the target's.

    A seeded query stays near its seed, so a target that no seed found would only mislead it.
    """

    prefix: str
    least_iou: float

    def cost(self, outputs: Outputs, targets: Outputs) -> Tensor:
        subjects, objects = (
            iou(outputs[self.prefix + name][:, :, :, None], targets[name][:, None])
            for name in ("subject_box", "object_box")
        )
        return (torch.minimum(subjects, objects) < self.least_iou) * FORBIDDEN

    def loss(self, outputs: Outputs, targets: Outputs, match: Match, totals: Totals) -> Outputs:
        return {}
