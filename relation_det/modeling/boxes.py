"""Box arithmetic that broadcasts over leading dimensions, which torchvision's does not.

Boxes are (..., 4) in (cx, cy, w, h), as fractions of the picture, unless a name says corners.
"""

import torch
from torch import Tensor

TINY_AREA = 1e-12
LEAST_SIDE = 2e-3


def to_corners(boxes: Tensor) -> Tensor:
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], -1)


def from_corners(corners: Tensor) -> Tensor:
    low, high = corners[..., :2], corners[..., 2:]
    return torch.cat([(low + high) / 2, high - low], -1)


def to_logits(fractions: Tensor) -> Tensor:
    return torch.logit(fractions.clamp(1e-4, 1 - 1e-4))


def _area(boxes: Tensor) -> Tensor:
    return boxes[..., 2] * boxes[..., 3]


def _edges(boxes: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    centre, half = boxes[..., axis], boxes[..., axis + 2] / 2
    return centre - half, centre + half


def _shared_length(first: Tensor, second: Tensor, axis: int) -> Tensor:
    """Negative where there is a gap between the boxes."""
    (low, high), (other_low, other_high) = _edges(first, axis), _edges(second, axis)
    return torch.minimum(high, other_high) - torch.maximum(low, other_low)


def _iou_and_union(first: Tensor, second: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    shared = x.clamp(min=0) * y.clamp(min=0)
    union = (_area(first) + _area(second) - shared).clamp(min=TINY_AREA)
    return shared / union, union


def iou(first: Tensor, second: Tensor) -> Tensor:
    x, y = (_shared_length(first, second, axis) for axis in (0, 1))
    return _iou_and_union(first, second, x, y)[0]


def generalized_iou(first: Tensor, second: Tensor) -> Tensor:
    x, y = (_shared_length(first, second, axis) for axis in (0, 1))
    overlap, union = _iou_and_union(first, second, x, y)
    hull = (first[..., 2] + second[..., 2] - x) * (first[..., 3] + second[..., 3] - y)
    return overlap - 1 + union / hull.clamp(min=TINY_AREA)


def relation_region(subjects: Tensor, objects: Tensor, iou_threshold: float = 1.0) -> Tensor:
    """The box around both, or their intersection where IoU is above the threshold (DDS, 5.2)."""
    first, second = to_corners(subjects), to_corners(objects)
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    region = torch.cat([low[..., :2], high[..., 2:]], -1)
    if iou_threshold < 1:
        intersection = torch.cat([high[..., :2], low[..., 2:]], -1)
        overlapping = iou(subjects, objects)[..., None] > iou_threshold
        region = torch.where(overlapping, intersection, region)
    return from_corners(region)


def points_in(boxes: Tensor) -> Tensor:
    """(..., 16, 2): a grid of 4 x 4 points well inside each box, row by row."""
    steps = torch.linspace(-0.35, 0.35, 4, device=boxes.device)
    grid = torch.stack(torch.broadcast_tensors(steps, steps[:, None]), -1).flatten(0, 1)
    return boxes[..., None, :2] + boxes[..., None, 2:] * grid


def shifted(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Moved by `deltas[..., :2]` of their size, grown by exp `deltas[..., 2:]`, and clipped."""
    centres = boxes[..., :2] + deltas[..., :2] * boxes[..., 2:]
    sizes = boxes[..., 2:] * deltas[..., 2:].clamp(-3, 3).exp()
    corners = to_corners(torch.cat([centres, sizes], -1)).clamp(0, 1)
    return from_corners(corners).clamp(min=LEAST_SIDE)


def jittered(boxes: Tensor, spread: float) -> Tensor:
    """Moved at random by about `spread` of their size, and resized by twice that."""
    moves, growths = (torch.randn_like(boxes) * spread).chunk(2, -1)
    return shifted(boxes, torch.cat([moves, 2 * growths], -1))
