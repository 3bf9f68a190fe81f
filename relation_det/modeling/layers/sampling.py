"""Deformable attention's weighted sum of bilinear samples, as table look-ups.

On a CPU, `embedding_bag` does this many times faster than `grid_sample`, and never holds the
samples themselves in memory.
"""

from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Shapes = list[tuple[int, int]]
# A frame of zeros around each level: one cell before it, and two after, so that all four
# neighbours of a clamped point exist.
BORDER = 3


def per_sample(of_levels: Tensor, heads: int, points: int) -> Tensor:
    """(..., levels) -> (..., heads * levels * points). Long rows broadcast quickly."""
    spread = of_levels[..., None, :, None].expand(*of_levels.shape[:-1], heads, -1, points)
    return spread.flatten(-3)


def level_sizes(shapes: Shapes, device: torch.device) -> Tensor:
    """(2, levels): the widths, then the heights."""
    return torch.tensor([[w for _, w in shapes], [h for h, _ in shapes]]).to(
        device, non_blocking=True
    )


def sample_levels(values: Tensor, shapes: Shapes, cells: Tensor, weights: Tensor) -> Tensor:
    """
    Args:
        values: (B, N, heads, C), the cells of all levels. Beyond a level's edge lie zeros.
        shapes: (height, width) of each level.
        cells: (B, Q, 2, K): x and y of each sample, in cells from the top left corner of its
            level. K counts heads, then levels, then points.
        weights: (B, Q, K).

    Returns:
        (B, Q, heads * C)
    """
    batch, _, heads, channels = values.shape
    device, bag_size = values.device, weights.shape[-1] // heads
    spread = heads, bag_size // len(shapes)
    # All levels lie on one canvas, one below the other.
    width = max(w for _, w in shapes) + BORDER
    *tops, height = accumulate((h + BORDER for h, _ in shapes), initial=0)
    levels = values.float().split([h * w for h, w in shapes], dim=1)
    framed = [
        F.pad(level.unflatten(1, shape), (0, 0, 0, 0, 1, width - shape[1] - 1, 1, BORDER - 1))
        for level, shape in zip(levels, shapes, strict=True)
    ]
    table = torch.cat(framed, 1).view(-1, channels)

    last = per_sample(level_sizes(shapes, device) + 1.0, *spread)
    places = (cells + 0.5).clamp(torch.zeros_like(last), last)
    with torch.no_grad():
        corners = places.floor()
        first_rows = per_sample(torch.tensor(tops).to(device, non_blocking=True), *spread)
        first_rows = first_rows + torch.arange(batch, device=device)[:, None, None] * height
        head = torch.arange(heads, device=device).repeat_interleave(bag_size)
        within = corners[:, :, 0].add(corners[:, :, 1], alpha=width).nan_to_num_().int()
        rows = (first_rows * width * heads + head).int().add(within, alpha=heads).view(-1, bag_size)
    right, down = (places - corners).unbind(2)
    lower = weights * down
    upper = weights - lower
    upper_right, lower_right = upper * right, lower * right
    shares = upper - upper_right, upper_right, lower - lower_right, lower_right
    steps = [0, heads, width * heads, (width + 1) * heads]

    total = None
    for step, share in zip(steps, shares, strict=True):
        part = F.embedding_bag(
            rows, table.detach()[step:], mode="sum", per_sample_weights=share.view(rows.shape)
        )
        total = part if total is None else total + part
    total = _WithTableGradient.apply(total, table, rows, steps, *(s.detach() for s in shares))
    return total.view(batch, -1, heads * channels)


class _WithTableGradient(torch.autograd.Function):
    """Gives the table its gradient: the same look-up, from the other side.

    `embedding_bag`'s own backward pass takes five times as long, as it sorts each corner anew.
    """

    @staticmethod
    def forward(
        ctx: Any, total: Tensor, table: Tensor, rows: Tensor, steps: list[int], *shares: Tensor
    ) -> Tensor:
        ctx.save_for_backward(rows, *shares)
        ctx.steps, ctx.length = steps, len(table)
        return total.view_as(total)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, *shares = ctx.saved_tensors
        ordered, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(ctx.length, device=rows.device).int())
        bags, gradient = order // rows.shape[1], gradient.contiguous()
        of_table = gradient.new_zeros(ctx.length, gradient.shape[1])
        for step, share in zip(ctx.steps, shares, strict=True):
            weights = share.flatten().index_select(0, order)
            part = F.embedding_bag(bags, gradient, starts, mode="sum", per_sample_weights=weights)
            of_table[step:] += part[: ctx.length - step]
        return gradient, of_table, None, None, *(None for _ in shares)
