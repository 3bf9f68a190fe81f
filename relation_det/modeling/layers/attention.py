"""Dense multi-head attention."""

import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.layers.linear import Linear
from relation_det.modeling.layers.tokens import Tokens


class Attention(nn.Module):
    def __init__(self, d_model: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (Linear(d_model, d_model) for _ in range(4))
        for layer in (self.query, self.key, self.value, self.output):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def _split(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        """(B, Q, D) from keys and values (B, N, D). `mask` broadcasts to (B, heads, Q, N)."""
        mixed = F.scaled_dot_product_attention(
            self._split(self.query(query)),
            self._split(self.key(key)),
            self._split(self.value(value)),
            attn_mask=mask,
        )
        return self.output(mixed.transpose(1, 2).flatten(2))


class SelfAttention(Attention):
    """Queries attend to each other. As in DETR, positions enter queries and keys, not values."""

    def forward(self, content: Tensor, position: Tensor, mask: Tensor | None) -> Tensor:
        placed = content + position
        return self.attend(placed, placed, content, None if mask is None else mask[:, None, None])


class DenseTokenAttention(Attention):
    """Queries attend to every token of the picture, so they need no reference_points."""

    def forward(self, query: Tensor, tokens: Tokens, reference_points: Tensor | None) -> Tensor:
        mask = None if tokens.padding is None else ~tokens.padding[:, None, None]
        return self.attend(query, tokens.features + tokens.position, tokens.features, mask)

    def attention_map(
        self, query: Tensor, tokens: Tokens, reference_points: Tensor | None
    ) -> Tensor:
        """Where `forward` looks in an unpadded picture: (B, Q, h, w), summing to 1."""
        queries = self._split(self.query(query))
        keys = self._split(self.key(tokens.features + tokens.position))
        weights = (queries @ keys.mT / queries.shape[-1] ** 0.5).softmax(-1)
        return weights.mean(1).unflatten(-1, tokens.shapes[0])
