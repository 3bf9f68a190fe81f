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

from relation_det.modeling.layers.tokens import Tokens

Shapes = list[tuple[int, int]]
# Cells of zeros on each side of a level. A point clamped to their middle has neither value nor
# gradient.
BORDER = 2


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
    width = max(w for _, w in shapes) + 2 * BORDER
    *tops, height = accumulate((h + 2 * BORDER for h, _ in shapes), initial=0)
    table = _Canvas.apply(values, shapes, tops, (height, width)).view(-1, channels)

    with torch.no_grad():
        last = per_sample(level_sizes(shapes, device) + 1.0, *spread)
        places = cells.clamp(torch.full_like(last, -1), last).add_(BORDER - 0.5)
        corners = places.floor()
        first_rows = per_sample(torch.tensor(tops).to(device, non_blocking=True), *spread)
        first_rows = first_rows + torch.arange(batch, device=device)[:, None, None] * height
        head = torch.arange(heads, device=device).repeat_interleave(bag_size)
        within = corners[:, :, 0].add(corners[:, :, 1], alpha=width).nan_to_num_().int()
        rows = (first_rows * width * heads + head).int().add(within, alpha=heads).view(-1, bag_size)
        right, down = places.sub_(corners).unbind(2)
    steps = [0, heads, width * heads, (width + 1) * heads]
    total = _BilinearBags.apply(table, cells, rows, steps, weights, right, down)
    return total.view(batch, -1, heads * channels)


def sample_whole_cells(
    tokens: Tokens, cells: Tensor, weights: Tensor, heads: int
) -> tuple[Tensor, Tensor]:
    """As `sample_levels` of the tokens' features, of which each head reads every channel. For few
    queries: it copies no features, and does more for each sample.

    Returns:
        The sums (heads, B * Q, D), and how much of their weight is inside (heads, B * Q, 1).
    """
    batch, count, channels = tokens.features.shape
    spread = heads, weights.shape[-1] // heads // len(tokens.shapes)
    places = cells - 0.5
    first = places.detach().floor()
    # (B, Q, x or y, before or after, K)
    neighbours = torch.stack([first, first + 1], 3)
    extents = per_sample(tokens.extents.mT, *spread)[:, None, :, None]
    inside = (neighbours >= 0) & (neighbours < extents)
    after = places - first
    of_x, of_y = (torch.stack([1 - after, after], 3) * inside).unbind(2)
    shares = (of_y * weights[:, :, None])[:, :, :, None] * of_x[:, :, None]
    x, y = neighbours.where(inside, 0).int().unbind(2)
    starts = accumulate((h * w for h, w in tokens.shapes[:-1]), initial=0)
    layout = torch.tensor([[w for _, w in tokens.shapes], list(starts)], dtype=torch.int32)
    widths, offsets = per_sample(layout, *spread)
    offsets = offsets + (torch.arange(batch, dtype=torch.int32) * count).view(-1, 1, 1, 1)
    rows = (y * widths + offsets)[:, :, :, None] + x[:, :, None]
    rows, shares = (
        one.flatten(2, 3).unflatten(-1, (heads, -1)).permute(3, 0, 1, 2, 4).flatten(3).flatten(0, 2)
        for one in (rows, shares)
    )
    table = tokens.features.float().reshape(-1, channels)
    sums = F.embedding_bag(rows, table, mode="sum", per_sample_weights=shares)
    return sums.view(heads, -1, channels), shares.sum(1).view(heads, -1, 1)


def _inside(canvas: Tensor, top: int, height: int, width: int) -> Tensor:
    return canvas.narrow(1, top + BORDER, height).narrow(2, BORDER, width)


class _Canvas(torch.autograd.Function):
    """Levels (B, N, ...) -> (B, height, width, ...) in float32, copying each value once."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, shapes: Shapes, tops: list[int], size: tuple) -> Tensor:
        ctx.shapes, ctx.tops, ctx.dtype = shapes, tops, values.dtype
        canvas = values.new_zeros(len(values), *size, *values.shape[2:], dtype=torch.float32)
        levels = values.split([h * w for h, w in shapes], dim=1)
        for level, top, (h, w) in zip(levels, tops, shapes, strict=True):
            _inside(canvas, top, h, w).copy_(level.unflatten(1, (h, w)))
        return canvas

    @staticmethod
    def backward(ctx: Any, canvas: Tensor) -> tuple[Tensor | None, ...]:
        sizes = [h * w for h, w in ctx.shapes]
        values = canvas.new_empty(len(canvas), sum(sizes), *canvas.shape[3:], dtype=ctx.dtype)
        for level, top, (h, w) in zip(values.split(sizes, 1), ctx.tops, ctx.shapes, strict=True):
            level.unflatten(1, (h, w)).copy_(_inside(canvas, top, h, w))
        return values, None, None, None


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
    def forward(
        ctx: Any, table: Tensor, cells: Tensor, rows: Tensor, steps: list[int], *blend: Tensor
    ) -> Tensor:
        """`cells` gets the gradient of the places in `blend`, which differ from it by constants."""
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
        order, counts = rows.flatten().argsort(stable=True), rows.new_zeros(len(table))
        counts.index_add_(0, rows.flatten(), rows.new_ones(rows.numel()))
        bags, starts = order.int() // rows.shape[1], counts.cumsum(0, dtype=rows.dtype) - counts
        blend = (one.flatten().index_select(0, order) for one in (weights, right, down))
        parts = (
            F.embedding_bag(bags, gradient, starts, mode="sum", per_sample_weights=share)
            for share in _corner_shares(*blend)
        )
        of_table = next(parts)
        for step, part in zip(ctx.steps[1:], parts, strict=True):
            of_table[step:].add_(part[:-step])

        dots = dots_by_sparse_product if table.is_cpu else dots_by_autograd
        upper_left, upper_right, lower_left, lower_right = (
            dots(gradient, table[step:], rows).view_as(weights) for step in ctx.steps
        )
        upper, lower = upper_left.lerp(upper_right, right), lower_left.lerp(lower_right, right)
        of_right = (upper_right - upper_left).lerp_(lower_right - lower_left, down).mul_(weights)
        of_down = (lower - upper).mul_(weights)
        of_cells = torch.stack([of_right, of_down], 2)
        return of_table, of_cells, None, None, upper.lerp_(lower, down), None, None
