"""Multi-scale deformable attention (Zhu et al., 2021) in plain PyTorch."""

import math

import torch
from torch import Tensor, nn

from relation_det.modeling.layers.fixed_weights import is_traced, product_type
from relation_det.modeling.layers.linear import Linear
from relation_det.modeling.layers.sampling import per_sample, sample_levels, sample_whole_cells
from relation_det.modeling.layers.tokens import Tokens

# Tokens to a query, from which it is faster to project the samples than every token.
FEW_QUERIES = 12


class DeformableAttention(nn.Module):
    """Each query reads a few points per head and level, at learnt offsets from its anchor.

    An anchor is a point (x, y), with offsets counted in cells. With `reference_boxes` it is two
    boxes (cx, cy, w, h): the points are spread along the way from the first box to the second,
    and offsets are counted in box sizes.
    """

    def __init__(
        self, d_model: int, heads: int, levels: int, points: int, reference_boxes: bool = False
    ) -> None:
        super().__init__()
        self.layout = (heads, levels, points)
        self.reference_boxes = reference_boxes
        self.sample = sample_levels
        self.offsets = Linear(d_model, heads * levels * points * 2)
        self.weights = Linear(d_model, heads * levels * points)
        self.value = Linear(d_model, d_model)
        self.output = Linear(d_model, d_model)
        for parameter in (self.offsets.weight, *self.weights.parameters()):
            nn.init.zeros_(parameter)
        for layer in (self.value, self.output):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.offsets.bias.data = self._first_offsets().flatten()

    def _first_offsets(self) -> Tensor:
        heads, levels, points = self.layout
        head, point = torch.arange(heads)[:, None], torch.arange(points)
        if self.reference_boxes:
            # Each head is a ring, from the centre of the box out to its edge.
            turns, radius = (point + head / heads) / points, head * points / heads
        else:
            # Each head is a ray.
            turns, radius = (head / heads).expand(-1, points), point + 1
        direction = torch.stack([(turns * math.tau).cos(), (turns * math.tau).sin()], -1)
        offsets = direction / direction.abs().amax(-1, keepdim=True) * radius[..., None]
        return offsets.permute(2, 0, 1)[:, :, None].repeat(1, 1, levels, 1)

    def _where(
        self, query: Tensor, tokens: Tokens, reference_points: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The `cells` (B, Q, 2, K) and `weights` (B, Q, K) of `sample_levels`."""
        heads, levels, points = self.layout
        offsets = self.offsets(query).float().unflatten(-1, (2, -1))
        weights = self.weights(query).float().unflatten(-1, (heads, -1)).softmax(-1).flatten(2)
        extents = per_sample(tokens.extents.mT, heads, points)[:, None]
        reference_points = reference_points[..., None]
        if not self.reference_boxes:
            return torch.addcmul(offsets, reference_points, extents), weights
        steps = torch.linspace(0, 1, points, device=query.device).repeat(heads * levels)
        first, second = reference_points.chunk(2, 2)
        centres, sizes = (first + (second - first) * steps).chunk(2, 2)
        return (centres + offsets * sizes / (2 * points)) * extents, weights

    def forward(self, query: Tensor, tokens: Tokens, reference_points: Tensor) -> Tensor:
        """(B, Q, D) from queries (B, Q, D) and their reference_points, (B, Q, 2) or (B, Q, 8)."""
        heads = self.layout[0]
        cells, weights = self._where(query, tokens, reference_points)
        if _are_few(query, tokens.features):
            sums, inside = sample_whole_cells(tokens, cells, weights, heads)
            weight, bias = (one.unflatten(0, (heads, -1)) for one in self.value.parameters())
            values = torch.baddbmm(inside * bias[:, None], sums, weight.mT)
            return self.output(values.transpose(0, 1).reshape(query.shape))
        values = tokens.without_padding(self.value(tokens.features)).unflatten(-1, (heads, -1))
        return self.output(self.sample(values, tokens.shapes, cells, weights))

    def attention_map(self, query: Tensor, tokens: Tokens, reference_points: Tensor) -> Tensor:
        """Where `forward` looks in an unpadded picture: (B, Q, h, w) at the finest level."""
        heads, _, points = self.layout
        cells, weights = self._where(query, tokens, reference_points)
        fractions = cells / per_sample(tokens.extents.mT, heads, points)[:, None]
        height, width = tokens.shapes[0]
        column = (fractions[:, :, 0] * width).long().clamp(0, width - 1)
        row = (fractions[:, :, 1] * height).long().clamp(0, height - 1)
        inside = ((fractions >= 0) & (fractions <= 1)).all(2)
        grid = cells.new_zeros(*query.shape[:2], height * width)
        grid.scatter_add_(2, row * width + column, weights * inside / heads)
        return grid.unflatten(-1, (height, width))


def _are_few(queries: Tensor, features: Tensor) -> bool:
    """In bfloat16, or on a GPU, projecting every token costs too little to avoid."""
    if is_traced() or not features.is_cpu or product_type(features) != torch.float32:
        return False
    return features.shape[1] >= FEW_QUERIES * queries.shape[1]
