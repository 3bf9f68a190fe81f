"""The cascade detector's loss. Many boxes learn each true one, so nothing is matched."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.boxes import generalized_iou, iou, to_corners
from relation_det.modeling.cascade.detector import PARTS
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.networks.entities import take

# What the weights sum to for each true box, roughly. Constants keep micro-batches additive.
STAGE_WEIGHT_PER_BOX, OBJECTS_PER_BOX, ANCHORS_PER_BOX = 2.0, 2.0, 20.0


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)


@dataclass(frozen=True)
class CascadeLoss:
    class_weight: float
    l1_weight: float
    giou_weight: float
    anchors_per_box: int
    least_iou: float  # from which a stage's box learns a true one

    def __call__(
        self, outputs: Outputs, boxes: Tensor, classes: Tensor, real: Tensor, count: int
    ) -> dict[str, Tensor]:
        """
        Args:
            boxes: the true ones (B, T, 4), with `classes` (B, T). `real` is 0 for padding.
            count: of the true boxes in the whole batch.
        """
        losses = self._of_anchors(outputs, boxes, classes, real)
        losses |= self._of_stages(outputs, boxes, classes, real)
        return {name: loss / max(count, 1) for name, loss in losses.items()}

    def _box_loss(self, predicted: Tensor, true: Tensor) -> Tensor:
        """Errors count in the true box's size, or small things would hardly matter."""
        errors = (to_corners(predicted) - to_corners(true)).abs().unflatten(-1, (2, 2))
        l1 = (errors / (true[..., None, 2:] + 0.05)).clamp(max=2).sum((-1, -2))
        return self.l1_weight * l1 + self.giou_weight * (1 - generalized_iou(predicted, true))

    def _of_anchors(
        self, outputs: Outputs, true: Tensor, classes: Tensor, real: Tensor
    ) -> dict[str, Tensor]:
        """A true box teaches the anchors that are nearest to it, and that already fit it best."""
        anchors, (boxes, class_logits, logits) = (
            outputs["anchors"],
            (outputs[f"dense_{n}"] for n in PARTS),
        )
        with torch.no_grad():
            own, each = true[:, :, None], anchors[:, None]
            overlaps = iou(own, boxes[:, None]) * real[..., None]
            cell = (3 / anchors.shape[1]) ** 0.5
            distances = ((each[..., :2] - own[..., :2]) / (own[..., 2:] + cell)).norm(dim=-1)
            misfit = ((own[..., 2] * own[..., 3]).clamp(min=1e-6).sqrt() / each[..., 2]).log().abs()
            affinity = 2 * overlaps - 2 * distances - 0.7 * misfit
            best, chosen = affinity.topk(min(self.anchors_per_box, anchors.shape[1]))
            strength = (best - best[..., :1]).exp() * real[..., None]
            weights = strength / strength.sum(-1, keepdim=True).clamp(min=1)
            quality = (strength * (0.4 + 0.6 * overlaps.gather(2, chosen))).flatten(1)
            targets = 0.7 * _ramp(overlaps.amax(1), 0.3, 0.8)
            targets = targets.scatter_reduce(1, chosen.flatten(1), quality, "amax")
        predicted = take(boxes, chosen.flatten(1)).unflatten(1, chosen.shape[1:])
        focal = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        focal = focal * (logits.sigmoid() - targets).abs()
        of_classes = F.cross_entropy(
            take(class_logits, chosen.flatten(1)).flatten(0, 1),
            classes[..., None].expand_as(chosen).flatten(),
            reduction="none",
        )
        return {
            "anchor_class": self.class_weight / 2 * (of_classes * weights.flatten()).sum(),
            "anchor_object": 2 * focal.sum() / ANCHORS_PER_BOX,
            "anchor_box": (self._box_loss(predicted, true[:, :, None]) * weights).sum(),
        }

    def _of_stages(
        self, outputs: Outputs, true: Tensor, classes: Tensor, real: Tensor
    ) -> dict[str, Tensor]:
        """A box's score learns whether it ends up well on a true one, so scores know overlap."""
        boxes, logits, objects = (outputs[f"stage_{n}"] for n in PARTS)
        with torch.no_grad():
            before, after = (
                iou(one[..., None, :], true[:, None]) * real[:, None]
                for one in (outputs["stage_input"], boxes)
            )
            overlap, nearest = before.max(-1)
            weights = _ramp(overlap, self.least_iou, self.least_iou + 0.25)
            # A thing that draws many boxes must not drown one that draws few.
            crowd = torch.zeros_like(before[:, :, 0]).scatter_add(2, nearest, weights)
            weights = weights / crowd.gather(2, nearest).clamp(min=1).sqrt() / STAGE_WEIGHT_PER_BOX
            targets = _ramp(after.amax(-1)[..., : objects.shape[-1]], 0.35, 0.7)
        picture = torch.arange(len(true), device=true.device)[:, None]
        of_classes = F.cross_entropy(
            logits.flatten(0, 2), classes[picture, nearest].flatten(), reduction="none"
        )
        of_objects = F.binary_cross_entropy_with_logits(objects, targets, reduction="sum")
        return {
            "stage_class": self.class_weight * (of_classes * weights.flatten()).sum(),
            "stage_box": (self._box_loss(boxes, true[picture, nearest]) * weights).sum(),
            "stage_object": of_objects / OBJECTS_PER_BOX,
        }
