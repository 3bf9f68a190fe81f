"""Non-maximum suppression, for entities and for pairs.

`xp` is NumPy, or torch inside a network and while a model is exported.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relation_det.metrics.overlaps import iou


def find_duplicates(
    scores: Any, labels: Sequence[Any], boxes: Sequence[Any], threshold: float, xp: Any = np
) -> Any:
    """(..., N): whether a row that ranks higher has all the same labels, and overlapping boxes.

    Args:
        scores: (..., N). Of equal scores, the earlier row ranks higher.
        labels: each (..., N).
        boxes: each (..., N, 4), as x1, y1, x2, y2.
    """
    row = xp.cumsum(xp.ones_like(scores), -1)
    tied_and_later = (scores[..., None] == scores[..., None, :]) & (
        row[..., None] > row[..., None, :]
    )
    repeats = (scores[..., None] < scores[..., None, :]) | tied_and_later
    for label in labels:
        repeats = repeats & (label[..., None] == label[..., None, :])
    for box in boxes:
        repeats = repeats & (iou(box[..., None, :], box[..., None, :, :], xp) > threshold)
    return repeats.any(-1)
