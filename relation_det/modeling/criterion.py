"""All that a model is trained on (PST, eq. 6-8; DDS, eq. 3 and 4)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.boxes import iou
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.losses.cascade import CascadeLoss
from relation_det.modeling.losses.targets import Sample, TargetBuilder, Targets, Totals
from relation_det.modeling.losses.terms import Match, Term
from relation_det.modeling.matcher import HungarianMatcher

HIT_IOU = 0.5


@dataclass(frozen=True)
class DetectorLoss:
    """A set loss on the entities, each of which is matched `repeats` times."""

    terms: Sequence[Term]
    repeats: int = 1


@dataclass(frozen=True)
class SetCriterion:
    """The set loss of the pairs. For a two-stage model, also its detector's and relatedness."""

    targets: TargetBuilder
    pair_terms: Sequence[Term]
    detectors: dict[str, DetectorLoss] = field(default_factory=dict)

    def __call__(
        self, outputs: Outputs, samples: Sequence[Sample], totals: Totals | None = None
    ) -> dict[str, Tensor]:
        totals = totals or self.targets.totals(samples)
        pairs, entities = self.targets(samples, next(iter(outputs.values())).device)
        match = HungarianMatcher(self.pair_terms)(outputs, pairs)
        losses = _weighted_losses(self.pair_terms, outputs, pairs, match, totals)
        for name, detector in self.detectors.items():
            own_totals = totals._replace(targets=totals.entities * detector.repeats)
            match = HungarianMatcher(detector.terms, detector.repeats)(outputs, entities)
            parts = _weighted_losses(detector.terms, outputs, entities, match, own_totals)
            losses[name], losses[f"{name}_box"] = parts["entity_class"], parts["l1"] + parts["giou"]
        if self.detectors:
            labels = _pairs_that_hit(outputs["selected_boxes"], pairs)
            losses["related"] = _relatedness_loss(outputs, labels, totals)
        return _named(losses)


@dataclass(frozen=True)
class GivenBoxCriterion:
    """The boxes are the true ones, so each query's target is known, and nothing is matched."""

    targets: TargetBuilder
    pair_terms: Sequence[Term]
    class_weight: float
    detector: CascadeLoss | None = None

    def __call__(
        self, outputs: Outputs, samples: Sequence[Sample], totals: Totals | None = None
    ) -> dict[str, Tensor]:
        totals, logits = totals or self.targets.totals(samples), outputs["entity_class"]
        pictures, boxes = logits.shape[:2]
        labels = torch.zeros(pictures, boxes, boxes, self.targets.predicates)
        classes = torch.full((pictures, boxes), -100)  # which cross-entropy passes over
        ones = [(at, s, o, p) for at, one in enumerate(samples) for s, p, o in one["relations"]]
        labels[torch.tensor(ones, dtype=torch.long).view(-1, 4).unbind(1)] = 1
        for at, sample in enumerate(samples):
            if sample.get("has_photo", True):
                classes[at, : len(sample["instances"])] = sample["instances"].gt_classes
        labels, classes = (one.to(logits.device, non_blocking=True) for one in (labels, classes))

        first, second = outputs["pair_indices"].unbind(-1)
        layers = max(len(outputs[name]) for name in outputs if name.endswith("predicate_class"))
        every = (torch.arange(n, device=logits.device) for n in (layers, *first.shape))
        layer, picture, query = torch.cartesian_prod(*every).T
        match = Match(layer, picture, query, (first * boxes + second)[picture, query])
        targets = Targets({"predicate_class": (labels * _off_diagonal(labels)).flatten(1, 2)}, [])
        losses = _weighted_losses(self.pair_terms, outputs, targets, match, totals)
        losses["related"] = _relatedness_loss(
            outputs, targets.values["predicate_class"].amax(-1), totals
        )
        of_classes = F.cross_entropy(logits.flatten(0, 1), classes.flatten(), reduction="sum")
        losses["entity"] = self.class_weight * of_classes / max(totals.entities, 1)
        if self.detector is not None:
            true = self.targets(samples, logits.device)[1].values
            real = (classes >= 0)[:, : true["entity_class"].shape[1]]
            fields = true["entity_box"], true["entity_class"], real.float(), totals.entities
            losses |= self.detector(outputs, *fields)
        return _named(losses)


def _off_diagonal(labels: Tensor) -> Tensor:
    """No query pairs a box with itself."""
    return 1 - torch.eye(labels.shape[1], device=labels.device)[..., None]


def _named(losses: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"loss_{name.removesuffix('_class')}": loss for name, loss in losses.items()}


def _weighted_losses(
    terms: Sequence[Term], outputs: Outputs, targets: Targets, match: Match, totals: Totals
) -> dict[str, Tensor]:
    """Summed over the layers. Terms that give the same name are added up."""
    losses: dict[str, Tensor] = {}
    for term in terms:
        for name, loss in term.loss(outputs, targets.values, match, totals).items():
            losses[name] = losses[name] + loss if name in losses else loss
    return losses


def _pairs_that_hit(boxes: Tensor, pairs: Targets) -> Tensor:
    """(B, N * N): 1 for each two of the boxes (B, N, 4) that hit the boxes of a true pair."""
    # Padding repeats the first entity's box, so it has to be masked.
    real = torch.arange(pairs.values["subject_box"].shape[1]) < torch.tensor(pairs.counts)[:, None]
    subjects, objects = (
        (iou(boxes[:, :, None], pairs.values[name][:, None]) >= HIT_IOU).float()
        for name in ("subject_box", "object_box")
    )
    hits = (subjects * real[:, None].to(boxes.device, non_blocking=True)) @ objects.mT
    return (hits > 0).flatten(1).float()


def _relatedness_loss(outputs: Outputs, labels: Tensor, totals: Totals) -> Tensor:
    loss = F.binary_cross_entropy_with_logits(outputs["related"], labels, reduction="sum")
    return loss / max(totals.targets, totals.pictures)
