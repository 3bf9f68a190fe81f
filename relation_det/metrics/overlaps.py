"""How much two triplets overlap. Every argument is (n, 4): x1, y1, x2, y2 in continuous pixels."""

from collections.abc import Callable

import numpy as np

from relation_det.metrics.arrays import Array

# Predicted subject, predicted object, true subject, true object -> (n,)
Overlap = Callable[[Array, Array, Array, Array], Array]


def shared_area(a: Array, b: Array) -> Array:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: Array, b: Array) -> Array:
    """Intersection over union of a[i] and b[i], broadcast; 0 where both boxes are empty."""
    shared = shared_area(a, b)
    covered = area(a) + area(b) - shared
    return np.divide(shared, covered, out=np.zeros_like(shared), where=covered > 0)


def area(box: Array) -> Array:
    return (box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])


def _enclosing(a: Array, b: Array) -> Array:
    return np.hstack([np.minimum(a[:, :2], b[:, :2]), np.maximum(a[:, 2:], b[:, 2:])])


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
