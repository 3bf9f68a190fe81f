"""Where the cells that look like a cell lie.

DINOv2 gives the cells of one shirt or one sky like features. Their centre and spread are a first
guess at its box, which a few hundred photos are too few to teach.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

# The least similarity, and how it rises with squared distance: from whole regions to small parts.
REACHES = [(0.2, 0.0), (0.35, 2.0), (0.5, 5.0)]
SOFTNESS = 0.15
CHANNELS = 6 * len(REACHES)
# To weigh about as much as the several hundred channels beside them.
GAIN = 6.0


def self_similarity_boxes(features: Tensor) -> Tensor:
    """(C, h, w) -> (CHANNELS, h, w): for each reach, the offset in two forms, and the size."""
    height, width = features.shape[1:]
    cells = features.flatten(1).T
    cells = F.normalize(cells - cells.mean(0), dim=1)
    rows, columns = ((torch.arange(n, device=cells.device) + 0.5) / n for n in (height, width))
    places = torch.stack(torch.broadcast_tensors(columns, rows[:, None]), -1).flatten(0, 1)
    squares = places.square().sum(1)
    with torch.autocast(cells.device.type, enabled=False):
        distances = (squares[:, None] + squares).addmm_(places, places.T, alpha=-2)
        similarities = cells @ cells.T
        powers = torch.cat([places, places.square(), torch.ones_like(places[:, :1])], 1)
        extents = []
        for least, falloff in REACHES:
            weights = (similarities - least).sub_(distances, alpha=falloff).clamp_(0.0, SOFTNESS)
            # A cell that is like no other, as in a blank picture, stands for itself.
            sums = weights @ powers + 1e-4 * powers
            centres, mean_squares = (sums[:, :4] / sums[:, 4:]).chunk(2, 1)
            sizes = (12 * (mean_squares - centres.square()).clamp(min=0) + 1e-3).sqrt()
            offsets = centres.logit() - places.logit(), (centres - places) * 8
            extents += [*offsets, sizes.clamp(max=0.95).logit() + 1.5]
    return (torch.cat(extents, 1) * GAIN).T.unflatten(1, (height, width))
