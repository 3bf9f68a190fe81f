"""RoI pooling as matrix products, whose backward pass is fast on a CPU.

Boxes are (B, K, 4) in (cx, cy, w, h), as fractions of the picture.
"""

from typing import NamedTuple

import torch
from torch import Tensor


def steps(count: int, like: Tensor) -> Tensor:
    """The centres of `count` equal parts of 0 to 1."""
    return (torch.arange(count, device=like.device) + 0.5) / count


def grid_points(rows: int, columns: int, like: Tensor) -> Tensor:
    """(rows * columns, 2): x and y of each cell's centre, row by row."""
    x, y = torch.broadcast_tensors(steps(columns, like), steps(rows, like)[:, None])
    return torch.stack([x, y], -1).flatten(0, 1)


def _bin_weights(centres: Tensor, sizes: Tensor, bins: int, cells: int) -> Tensor:
    """(B, K, bins, cells), along one axis. A small bin interpolates, and a large one averages."""
    places = centres[..., None] + sizes[..., None] * (steps(bins, sizes) - 0.5)
    reach = (sizes * cells / bins).clamp(min=1)[..., None, None]
    distances = (places[..., None] - steps(cells, sizes)).abs() * cells
    weights = (1 - distances / reach).clamp(min=0)
    return weights / weights.sum(-1, keepdim=True).clamp(min=0.5)


class Bins(NamedTuple):
    """A square grid over each box. A bin that reaches no cell reads zeros."""

    rows: Tensor  # (B, K, bins, h): how much each row of bins takes of each row of cells
    columns: Tensor  # (B, K, bins, w)

    @classmethod
    def over(cls, boxes: Tensor, scale: float, bins: int, cells: Tensor) -> "Bins":
        """For boxes enlarged by `scale`, on a map of the shape of `cells` (B, h, w, C)."""
        x, y, width, height = boxes.unbind(-1)
        return cls(
            _bin_weights(y, height * scale, bins, cells.shape[1]),
            _bin_weights(x, width * scale, bins, cells.shape[2]),
        )

    def of_shared(self, cells: Tensor) -> Tensor:
        """One map (B, h, w, C) for all boxes -> (B, K, bins * bins * C)"""
        # With the columns last, the second step is one product a box, not one a row of bins.
        by_row = self.rows.flatten(1, 2) @ cells.transpose(2, 3).flatten(2)
        by_row = by_row.reshape(*self.rows.shape[:2], -1, cells.shape[2])
        pooled = (by_row @ self.columns.transpose(2, 3)).unflatten(2, (-1, cells.shape[3]))
        return pooled.transpose(3, 4).flatten(2)

    def of_own(self, maps: Tensor) -> Tensor:
        """A map (B, K, h * w) for each box -> (B, K, bins, bins)"""
        maps = maps.reshape(*maps.shape[:2], self.rows.shape[-1], self.columns.shape[-1])
        return self.rows @ maps @ self.columns.transpose(-1, -2)

    def in_picture(self) -> Tensor:
        """(B, K, bins, bins), from 0 to 1."""
        return self.rows.sum(-1)[..., None] * self.columns.sum(-1)[:, :, None]


def box_weights(boxes: Tensor, scale: float, cells: Tensor) -> Tensor:
    """(B, K, h * w): a mean over the cells that favours each box's centre."""
    rows, columns = Bins.over(boxes, scale, 1, cells)
    return (rows.transpose(-1, -2) * columns).flatten(2)
