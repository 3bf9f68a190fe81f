"""What DETR's detections say about other boxes. All boxes are (B, ., 4) in (cx, cy, w, h)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.boxes import LEAST_SIDE, iou
from relation_det.modeling.layers.tokens import DetrOutput
from relation_det.modeling.networks.entities import take

PERSON = 1  # COCO's id
PART_FEATURES = 18
AGREEMENT_FEATURES = 6


class CocoCues(NamedTuple):
    boxes: Tensor  # (B, N, 4)
    coco_scores: Tensor  # (B, N, 91)
    class_scores: Tensor  # (B, N, things): those of the COCO class of each one's name, or 0

    @classmethod
    def of(cls, detections: DetrOutput, rows: Tensor, count: int) -> "CocoCues":
        """The best `count`. `rows` (things,) are our classes' COCO ids, or -1."""
        scores = F.pad(detections.logits.softmax(-1)[..., :-1], (0, 1))
        best = scores.amax(-1).topk(count).indices
        boxes, scores = take(detections.boxes, best), take(scores, best)
        return cls(boxes.clamp(min=LEAST_SIDE), scores[..., :-1], scores[..., rows])

    def as_parts(self, boxes: Tensor) -> Tensor:
        """(B, K, PART_FEATURES): where each box lies in the person, and in the other thing, that
        holds it. Hats, shoes and wheels have their places."""
        centres, sizes = self.boxes[:, None].chunk(2, -1)
        offsets = ((boxes[:, :, None, :2] - centres) / sizes * 2).abs()
        inside = (5 - 4 * offsets.amax(-1)).clamp(0, 1)
        # Of two that hold it, the smaller wins, or the one on whose upright axis it lies.
        preference = (1.2 - 0.5 * offsets[..., 0]) / (sizes[..., 0] * sizes[..., 1] + 1e-3) ** 0.1
        features = []
        for scores in self.coco_scores[..., PERSON], self.coco_scores[..., PERSON + 1 :].amax(-1):
            holds = inside * scores[:, None]
            chosen = (holds * preference).argmax(-1)
            weight = holds.gather(2, chosen[..., None])
            centre, size = take(self.boxes, chosen).chunk(2, -1)
            offset, share = (boxes[..., :2] - centre) / size, (boxes[..., 2:] / size).log()
            layout = [offset * 3, offset.abs() * 4 - 1, (share + 1) * 0.7, size.log() + 1]
            features += [weight, weight * torch.cat(layout, -1)]
        return torch.cat(features, -1)

    def agreement(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The class scores (B, K, things) of the detections that each box fits; and how sure they
        are, with the way to the best one (B, K, AGREEMENT_FEATURES)."""
        overlaps = iou(boxes[:, :, None], self.boxes[:, None])
        fits = ((overlaps - 0.3) * 2).clamp(0, 1)
        classes = (fits[..., None] * self.class_scores[:, None]).amax(2)
        best, chosen = (overlaps * self.coco_scores.amax(-1)[:, None]).max(-1)
        way = deltas_to(take(self.boxes, chosen), boxes).clamp(-1, 1)
        way = way * fits.gather(2, chosen[..., None])
        return classes, torch.cat([3 * classes.amax(-1, True), 3 * best[..., None], 5 * way], -1)


def deltas_to(goals: Tensor, boxes: Tensor) -> Tensor:
    """The inverse of `shifted`."""
    moves = (goals[..., :2] - boxes[..., :2]) / boxes[..., 2:]
    return torch.cat([moves, (goals[..., 2:] / boxes[..., 2:]).log()], -1)
