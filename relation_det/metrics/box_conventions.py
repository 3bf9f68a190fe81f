"""Telling that boxes were written in another convention than their format's."""

import numpy as np

from relation_det.metrics.arrays import Array

MOST_BOXES = 50_000  # an even sample of more tells as much
# A box leaves its picture if it passes an edge by this share of the side, and by over 2 pixels.
_MARGIN = 0.05
# With fewer boxes, a loose one at the edge can look like another convention.
_FEW = 4


def even_sample(count: int) -> slice:
    return slice(None, None, count // MOST_BOXES + 1)


def wrong_convention(boxes: Array, sizes: Array, sizes_are_sure: bool = False) -> str | None:
    """What is wrong and how to mend it, or None.

    Args:
        boxes: (n, 4), as they were read: x1, y1, x2, y2 in pixels.
        sizes: (n, 2): the width and height of each one's picture; 0 if unknown.
        sizes_are_sure: scoring does not need them, so some files hold mere placeholders.
    """
    is_real = boxes.any(axis=1) & ((sizes == 0) | (sizes > 2)).all(axis=1)  # not padding
    boxes, sizes = boxes[is_real], sizes[is_real]
    total, extents = len(boxes), boxes[:, 2:] - boxes[:, :2]

    if (count := (np.abs(boxes) <= 2).all(axis=1).sum()) > total / 2:
        return (
            f"{count:,} of {total:,} boxes lie within 2 pixels of the corner, so they are "
            "fractions of the picture. Give boxes in pixels."
        )
    if (count := (extents < 0).any(axis=1).sum()) > max(total / 5, 1):
        return (
            f"{count:,} of {total:,} boxes end before they start. This format takes corners, "
            "not a width and a height."
        )
    is_sized = sizes.all(axis=1)
    boxes, sizes, extents = boxes[is_sized], sizes[is_sized], extents[is_sized]
    total, limits = len(boxes), sizes + np.maximum(_MARGIN * sizes, 2)
    count = (boxes[:, 2:] > limits).any(axis=1).sum()
    fit_as_corners = ((extents >= boxes[:, :2]) & (extents <= limits)).all(axis=1).sum()
    leave = f"{count:,} of {total:,} boxes leave their pictures"
    if count > (total / 20 if total >= _FEW else total - 1) >= 0 and fit_as_corners >= 0.95 * total:
        return f"{leave}, and fit as corners [x1, y1, x2, y2]. Give [x, y, width, height]."
    if sizes_are_sure and count > max(total / 3, 2 * _FEW):
        return (
            f"{leave}. Boxes must start at their top left corner, not their centre, and be in "
            'pixels of the "width" and "height" that their image has.'
        )
    return None
