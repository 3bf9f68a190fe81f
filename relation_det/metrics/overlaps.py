"""How much two triplets overlap. Every argument is (n, 4): x1, y1, x2, y2 in continuous pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array

# Predicted subject, predicted object, true subject, true object -> (n,)
Overlap = Callable[[Array, Array, Array, Array], Array]


def shared_area(a: Array, b: Array, xp: Any = np) -> Array:
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    return width.clip(min=0) * height.clip(min=0)


def iou(a: Array, b: Array, xp: Any = np) -> Array:
    """Intersection over union of a[i] and b[i], broadcast; 0 where both boxes are empty.

    `xp` is the library of the arrays: NumPy or torch.
    """
    shared = shared_area(a, b, xp)
    union = area(a) + area(b) - shared
    return shared / union.clip(min=1e-30)


def area(box: Array) -> Array:
    width, height = box[..., 2] - box[..., 0], box[..., 3] - box[..., 1]
    return width * height


def _enclosing(a: Array, b: Array) -> Array:
    low, high = np.minimum(a[:, :2], b[:, :2]), np.maximum(a[:, 2:], b[:, 2:])
    return np.hstack([low, high])


def pair_overlap(subject: Array, object: Array, true_subject: Array, true_object: Array) -> Array:
    return np.minimum(iou(subject, true_subject), iou(object, true_object))


def union_overlap(subject: Array, object: Array, true_subject: Array, true_object: Array) -> Array:
    return iou(_enclosing(subject, object), _enclosing(true_subject, true_object))


def subject_overlap(subject: Array, _: Array, true_subject: Array, __: Array) -> Array:
    return iou(subject, true_subject)


def qpic_overlap(subject: Array, object: Array, true_subject: Array, true_object: Array) -> Array:
    """QPIC applies the inclusive-pixel formula to continuous boxes, which grows predictions."""
    growth = np.array([-1, -1, 0, 0])
    return pair_overlap(subject + growth, object + growth, true_subject, true_object)
