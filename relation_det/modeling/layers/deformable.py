"""Multi-scale deformable attention (Zhu et al., 2021) in plain PyTorch."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.layers.tokens import Tokens


def sample_levels(
    values: Tensor, shapes: list[tuple[int, int]], locations: Tensor, weights: Tensor
) -> Tensor:
    """The weighted sum of bilinear samples. Beyond a map's edge lie zeros.

    Args:
        values: (B, N, heads, C), the cells of all levels.
        shapes: (height, width) of each level.
        locations: (B, Q, heads, levels, points, 2): x and y, as fractions of the level.
        weights: (B, Q, heads, levels, points).

    Returns:
        (B, Q, heads * C)
    """
    batch = values.shape[0]
    maps = values.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in shapes], dim=-1)
    grids = (2 * locations - 1).permute(3, 0, 2, 4, 1, 5).flatten(1, 2)
    weights = weights.permute(3, 0, 2, 4, 1).flatten(1, 2)
    total = 0
    for level, shape in enumerate(shapes):
        samples = F.grid_sample(maps[level].unflatten(-1, shape), grids[level], align_corners=False)
        total = total + (samples * weights[level, :, None]).sum(2)
    return total.unflatten(0, (batch, -1)).flatten(1, 2).transpose(1, 2)


class DeformableAttention(nn.Module):
    """Each query reads a few points per head and level, at learnt offsets from its anchor.

    An anchor is a point (x, y), with offsets counted in cells. With `box_anchors` it is two
    boxes (cx, cy, w, h): the points are spread along the way from the first box to the second,
    and offsets are counted in box sizes.
    """

    def __init__(
        self, width: int, heads: int, levels: int, points: int, box_anchors: bool = False
    ) -> None:
        super().__init__()
        self.layout = (heads, levels, points)
        self.box_anchors = box_anchors
        self.offsets = nn.Linear(width, heads * levels * points * 2)
        self.weights = nn.Linear(width, heads * levels * points)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        for parameter in (self.offsets.weight, *self.weights.parameters()):
            nn.init.zeros_(parameter)
        for layer in (self.value, self.output):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.offsets.bias.data = self._first_offsets().flatten()

    def _first_offsets(self) -> Tensor:
        heads, levels, points = self.layout
        head, point = torch.arange(heads)[:, None], torch.arange(points)
        if self.box_anchors:
            # Each head is a ring, from the centre of the box out to its edge.
            turns, radius = (point + head / heads) / points, head * points / heads
        else:
            # Each head is a ray.
            turns, radius = (head / heads).expand(-1, points), point + 1
        direction = torch.stack([(turns * math.tau).cos(), (turns * math.tau).sin()], -1)
        offsets = direction / direction.abs().amax(-1, keepdim=True) * radius[..., None]
        return offsets[:, None].repeat(1, levels, 1, 1)

    def _where(self, query: Tensor, tokens: Tokens, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """The `locations` and `weights` of `sample_levels`."""
        heads, _, points = self.layout
        offsets = self.offsets(query).float().unflatten(-1, (*self.layout, 2))
        weights = (
            self.weights(query).unflatten(-1, (heads, -1)).softmax(-1).view_as(offsets[..., 0])
        )
        anchors = anchors[:, :, None, None, None]
        filled = tokens.filled[:, None, None, :, None]
        if self.box_anchors:
            steps = torch.linspace(0, 1, points, device=query.device)[:, None]
            boxes = anchors[..., :4] + (anchors[..., 4:] - anchors[..., :4]) * steps
            start, unit = boxes[..., :2] * filled, boxes[..., 2:] * filled / (2 * points)
        else:
            one = torch.ones((), device=query.device)
            cells = torch.stack([torch.stack([one * w, one * h]) for h, w in tokens.shapes])
            start, unit = anchors * filled, 1 / cells[:, None]
        return torch.addcmul(start, offsets, unit), weights

    def forward(self, query: Tensor, tokens: Tokens, anchors: Tensor) -> Tensor:
        """(B, Q, D) from queries (B, Q, D) and their anchors, (B, Q, 2) or (B, Q, 8)."""
        values = tokens.without_padding(self.value(tokens.features))
        values = values.unflatten(-1, (self.layout[0], -1))
        return self.output(
            sample_levels(values, tokens.shapes, *self._where(query, tokens, anchors))
        )

    def attention_map(self, query: Tensor, tokens: Tokens, anchors: Tensor) -> Tensor:
        """Where `forward` looks in an unpadded picture: (B, Q, h, w) at the finest level."""
        locations, weights = self._where(query, tokens, anchors)
        height, width = tokens.shapes[0]
        column = (locations[..., 0] * width).long().clamp(0, width - 1)
        row = (locations[..., 1] * height).long().clamp(0, height - 1)
        inside = ((locations >= 0) & (locations <= 1)).all(-1)
        cells = locations.new_zeros(*query.shape[:2], height * width)
        shares = (weights * inside).flatten(2).float() / self.layout[0]
        cells.scatter_add_(2, (row * width + column).flatten(2), shares)
        return cells.unflatten(-1, (height, width))
