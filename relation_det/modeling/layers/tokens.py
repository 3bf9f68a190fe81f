"""Feature maps as one sequence of tokens."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


class DetrOutput(NamedTuple):
    """What a frozen DETR found in one picture; or, with a leading B, in a batch."""

    boxes: Tensor  # (100, 4): (cx, cy, w, h), as fractions of the picture
    logits: Tensor  # (100, 92), by COCO id
    embeddings: Tensor  # (100, 256)


class FrozenOutput(NamedTuple):
    """What a frozen backbone gives for one picture. Each map spans it exactly."""

    features: Tensor  # (C, h, w)
    detr: DetrOutput | None = None
    thumbnail: Tensor | None = None  # (3, 2 h, 2 w), normalised; beside `fine`, twice that
    fine: Tensor | None = None  # (FINE_CHANNELS, 2 h, 2 w)

    def to(self, device: torch.device) -> "FrozenOutput":
        return tree_map_only(Tensor, lambda one: one.to(device, non_blocking=True), self)


class Tokens(NamedTuple):
    """The cells of all feature levels, finest level first, each row by row."""

    features: Tensor  # (B, N, D)
    position: Tensor  # (B, N, D)
    centres: Tensor  # (B, N, 2): x and y, as fractions of the picture
    shapes: list[tuple[int, int]]  # (height, width) of each level
    extents: Tensor  # (B, levels, 2): how many of each level's columns and rows are picture
    padding: Tensor | None  # (B, N), true beside the picture; None where there is none

    def levels(self, values: Tensor) -> tuple[Tensor, ...]:
        """Cut (B, N, ...) into one piece per level."""
        return values.split([height * width for height, width in self.shapes], dim=1)

    def without_padding(self, values: Tensor) -> Tensor:
        """(B, N, C) with zeros beside the picture, which is what lies beyond a map's edge."""
        return values if self.padding is None else values.masked_fill(self.padding[..., None], 0)

    def sample(self, values: Tensor, points: Tensor) -> Tensor:
        """The finest level's `values` (B, h * w, C) at points (B, M, K, 2) -> (B, M, K, C)"""
        if self.padding is not None:
            values = values.masked_fill(self.levels(self.padding)[0][..., None], 0)
        level = values.mT.unflatten(-1, self.shapes[0]).float()
        filled = self.extents[:, 0] / whole_extent(level).flip(-1)
        seen = F.grid_sample(level, 2 * points * filled[:, None, None] - 1, align_corners=False)
        return seen.movedim(1, -1)


class ImageFeatures(NamedTuple):
    """All that a network is shown of a batch of pictures."""

    tokens: Tokens
    thumbnail: Tensor | None = None  # (B, 3, h, w): the normalised pictures, with no padding
    detr: DetrOutput | None = None
    frozen: Sequence[FrozenOutput] = ()
    held_out: Tensor | None = None  # (B,), in training: see `Trust`


def stack_padded(maps: Sequence[Tensor], multiple: int = 0) -> tuple[Tensor, Tensor | None]:
    """(C, h, w) of any sizes -> (B, C, H, W), and each one's (h, w) unless none was padded.

    The channels lie last in memory, where convolutions are fastest.
    """
    cells, sizes = [one.permute(1, 2, 0) for one in maps], None
    if len(maps) > 1 or multiple > 1:
        shapes, step = [one.shape[1:] for one in maps], max(multiple, 1)
        height, width = (-(-max(sides) // step) * step for sides in zip(*shapes, strict=True))
        if any(shape != (height, width) for shape in shapes):
            sizes = torch.tensor(shapes).to(maps[0].device, non_blocking=True).float()
            cells = [
                F.pad(one, (0, 0, 0, width - one.shape[1], 0, height - len(one))) for one in cells
            ]
    return torch.stack(cells).permute(0, 3, 1, 2), sizes


def sine_embedding(fractions: Tensor, size: int) -> Tensor:
    """DETR's encoding of coordinates: (...) -> (..., size), sines and cosines interleaved."""
    exponents = torch.arange(0, size, 2, device=fractions.device) / size
    angles = fractions[..., None] * (2 * math.pi / 10000**exponents)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


def _grid(columns: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Values per column (B, w, C) and per row (B, h, C), both spread to (B, h * w, C)."""
    x, y = torch.broadcast_tensors(columns[:, None], rows[:, :, None])
    return x.flatten(1, 2), y.flatten(1, 2)


class InputProjection(nn.Module):
    """Projects feature maps to one width and adds where each cell lies.

    With `normalize`, each token is normalised alone. Deformable DETR's group norm would let the
    padding beside a picture change its result.
    """

    def __init__(
        self, channels: Sequence[int], width: int, extra_levels: int = 0, normalize: bool = False
    ) -> None:
        super().__init__()
        self.width = width
        self.projections = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.coarser = nn.ModuleList(
            nn.Conv2d(width, width, 3, stride=2, padding=1) for _ in range(extra_levels)
        )
        self.levels = len(channels) + extra_levels
        self.norms = nn.ModuleList(
            nn.LayerNorm(width) if normalize else nn.Identity() for _ in range(self.levels)
        )
        self.level_position = nn.Embedding(self.levels, width) if self.levels > 1 else None

    def forward(self, maps: Sequence[Tensor], extents: Sequence[Tensor] | None = None) -> Tokens:
        """
        Args:
            maps: (B, C, h, w) for each level.
            extents: (B, 2) for each level: the rows and columns that are picture. Default: all.
        """
        padded = extents is not None
        sizes = list(extents) if extents is not None else [whole_extent(level) for level in maps]
        projected = [layer(level) for layer, level in zip(self.projections, maps, strict=True)]
        source = projected[-1]
        for layer in self.coarser:
            if padded:
                source = source * ~_padding_mask(source, sizes[-1])[:, None]
            source = layer(source)
            projected.append(source)
            sizes.append((sizes[-1] / 2).ceil())

        features, positions, centres = [], [], []
        for index, (level, size) in enumerate(zip(projected, sizes, strict=True)):
            features.append(self.norms[index](level.flatten(2).transpose(1, 2)))
            rows, columns = (torch.arange(n, device=level.device) for n in level.shape[-2:])
            height, width = size[:, :1], size[:, 1:]
            x, y = _grid(
                sine_embedding((columns + 1) / width, self.width // 2),
                sine_embedding((rows + 1) / height, self.width // 2),
            )
            position = torch.cat([y, x], -1)
            if self.level_position is not None:
                position = position + self.level_position.weight[index]
            # Under autocast, a sum of two types would be converted there and back in each layer.
            positions.append(position.to(features[-1].dtype))
            x, y = _grid(((columns + 0.5) / width)[..., None], ((rows + 0.5) / height)[..., None])
            centres.append(torch.cat([x, y], -1))
        padding = None
        if padded:
            masks = map(_padding_mask, projected, sizes)
            padding = torch.cat([mask.flatten(1) for mask in masks], 1)
        return Tokens(
            torch.cat(features, 1),
            torch.cat(positions, 1),
            torch.cat(centres, 1),
            [(level.shape[2], level.shape[3]) for level in projected],
            torch.stack(sizes, 1).flip(-1),
            padding,
        )


def whole_extent(level: Tensor) -> Tensor:
    """(B, 2): the rows and columns of a map (B, C, h, w)."""
    ones = torch.ones(level.shape[0], device=level.device)
    return torch.stack([ones * level.shape[2], ones * level.shape[3]], -1)


def _padding_mask(level: Tensor, extent: Tensor) -> Tensor:
    """(B, h, w), true for the cells of `level` that are padding."""
    rows, columns = (torch.arange(n, device=level.device) for n in level.shape[-2:])
    return (rows >= extent[:, :1])[:, :, None] | (columns >= extent[:, 1:])[:, None]
