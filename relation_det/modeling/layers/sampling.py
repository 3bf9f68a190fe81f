"""Deformable attention's weighted sum of bilinear samples, as table look-ups.

On a CPU, `embedding_bag` does this many times faster than `grid_sample`, and never holds the
samples themselves in memory.
"""

import warnings
from functools import reduce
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
    steps = [0, heads, width * heads, (width + 1) * heads]
    total = _BilinearBags.apply(table, rows, steps, weights, right, down)
    return total.view(batch, -1, heads * channels)


def _corner_shares(weights: Tensor, right: Tensor, down: Tensor) -> list[Tensor]:
    """Of the upper left, upper right, lower left and lower right neighbours."""
    lower = weights * down
    upper = weights - lower
    upper_right, lower_right = upper * right, lower * right
    return [upper.sub_(upper_right), upper_right, lower.sub_(lower_right), lower_right]


def dots_by_autograd(bags: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """(bags, size): each of `bags` (bags, C) times each of its `rows` of the table."""
    with torch.enable_grad():
        ones = bags.new_ones(rows.shape, requires_grad=True)
        sums = F.embedding_bag(rows, table.detach(), mode="sum", per_sample_weights=ones)
    return torch.autograd.grad(sums, ones, bags)[0]


def dots_by_sparse_product(bags: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """The same, twice as fast on a CPU."""
    starts = torch.arange(0, rows.numel() + 1, rows.shape[1], dtype=rows.dtype)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # "sparse tensors are in beta"
        pattern = torch.sparse_csr_tensor(
            starts, rows.flatten(), bags.new_zeros(rows.numel()), (len(bags), len(table))
        )
    return torch.sparse.sampled_addmm(pattern, bags, table.T, beta=0).values().view(rows.shape)


class _BilinearBags(torch.autograd.Function):
    """Sums each bag's samples. A sample's four neighbours lie `steps` after its row.

    `embedding_bag`'s own backward pass takes five times as long, as it sorts each corner anew.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, steps: list[int], *blend: Tensor) -> Tensor:
        ctx.save_for_backward(table, rows, *blend)
        ctx.steps = steps
        total, *others = (
            F.embedding_bag(
                rows, table.detach()[step:], mode="sum", per_sample_weights=share.view(rows.shape)
            )
            for step, share in zip(steps, _corner_shares(*blend), strict=True)
        )
        return reduce(Tensor.add_, others, total)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        table, rows, weights, right, down = ctx.saved_tensors
        gradient = gradient.contiguous()
        # The table's gradient is the same look-up, from the other side.
        ordered, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(len(table), device=rows.device).int())
        bags, of_table = order // rows.shape[1], torch.zeros_like(table)
        for step, share in zip(ctx.steps, _corner_shares(weights, right, down), strict=True):
            share = share.flatten().index_select(0, order)
            part = F.embedding_bag(bags, gradient, starts, mode="sum", per_sample_weights=share)
            of_table[step:] += part[: len(table) - step]

        dots = dots_by_sparse_product if table.is_cpu else dots_by_autograd
        upper_left, upper_right, lower_left, lower_right = (
            dots(gradient, table[step:], rows).view_as(weights) for step in ctx.steps
        )
        upper, lower = upper_left.lerp(upper_right, right), lower_left.lerp(lower_right, right)
        of_right = (upper_right - upper_left).lerp_(lower_right - lower_left, down).mul_(weights)
        of_down = (lower - upper).mul_(weights)
        return of_table, None, None, upper.lerp_(lower, down), of_right, of_down
