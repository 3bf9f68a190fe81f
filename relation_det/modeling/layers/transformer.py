"""Post-norm encoder and decoder layers, with dense or deformable attention to the picture."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from relation_det.modeling.layers.attention import DenseTokenAttention, SelfAttention
from relation_det.modeling.layers.deformable import DeformableAttention
from relation_det.modeling.layers.dropout import add_dropped
from relation_det.modeling.layers.linear import Linear
from relation_det.modeling.layers.tokens import Tokens


@dataclass(frozen=True)
class TransformerConfig:
    """The sizes that the layers of one network share. The defaults are DETR's."""

    d_model: int = 256
    heads: int = 8
    feedforward: int = 2048
    dropout: float = 0.1
    deformable: bool = False
    levels: int = 1
    points: int = 4

    def token_attention(self, reference_boxes: bool = False) -> nn.Module:
        if not self.deformable:
            return DenseTokenAttention(self.d_model, self.heads)
        return DeformableAttention(
            self.d_model, self.heads, self.levels, self.points, reference_boxes
        )


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers with a ReLU between each two. Checkpoints number them 0, 2, 4, ..."""
    *hidden, last = pairwise(widths)
    layers = [*(Linear(*sizes, "relu") for sizes in hidden), Linear(*last)]
    return nn.Sequential(OrderedDict((str(2 * at), layer) for at, layer in enumerate(layers)))


class Residual(nn.Module):
    """norm(skip + dropout(inner(*arguments)))"""

    def __init__(self, inner: nn.Module, config: TransformerConfig) -> None:
        super().__init__()
        self.inner = inner
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.d_model)

    def forward(self, skip: Tensor, *arguments: object) -> Tensor:
        share = self.dropout.p if self.dropout.training else 0.0
        return self.norm(add_dropped(skip, self.inner(*arguments), share))


def feedforward(config: TransformerConfig) -> Residual:
    return Residual(mlp(config.d_model, config.feedforward, config.d_model), config)


class QueryAttention(Residual):
    """Self-attention within each row of queries (..., Q, D)."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(SelfAttention(config.d_model, config.heads), config)

    def forward(  # type: ignore[override]
        self, content: Tensor, position: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """`mask` (..., Q) is false for padding."""
        rows = content.flatten(0, -3)
        if mask is not None:  # a row that is all padding needs something to attend to
            mask = (mask | ~mask.any(-1, keepdim=True)).flatten(0, -2)
        return super().forward(rows, rows, position.flatten(0, -3), mask).view(content.shape)

    def across_roles(self, content: Tensor, position: Tensor) -> Tensor:
        """Self-attention among the roles of each relation in (B, roles, M, D)."""
        return self(content.transpose(1, 2), position.transpose(1, 2)).transpose(1, 2)


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention = Residual(config.token_attention(), config)
        self.feedforward = feedforward(config)

    def forward(self, tokens: Tokens) -> Tokens:
        features = tokens.features
        features = self.attention(features, features + tokens.position, tokens, tokens.centres)
        return tokens._replace(features=self.feedforward(features, features))


class Encoder(nn.Sequential):
    """Tokens -> Tokens"""

    def __init__(self, config: TransformerConfig, layers: int) -> None:
        super().__init__(*(EncoderLayer(config) for _ in range(layers)))


class DecoderLayer(nn.Module):
    """Self-attention, attention to the picture and a feed-forward network (PST, eq. 1 and 2).

    Each of the M relations has one query per role. All queries attend to each other, or, with
    `factorized`, first those of one relation and then those of one role (PST, eq. 16 and 17).
    """

    def __init__(
        self, config: TransformerConfig, factorized: bool = False, reference_boxes: bool = False
    ):
        super().__init__()
        self.intra_relation = QueryAttention(config) if factorized else None
        self.self_attention = QueryAttention(config)
        self.cross_attention = Residual(config.token_attention(reference_boxes), config)
        self.feedforward = feedforward(config)

    def forward(
        self,
        content: Tensor,
        position: Tensor,
        tokens: Tokens,
        reference_points: Tensor | None,
        mask: Tensor | None = None,
    ) -> Tensor:
        """`content`, `position` and the result are (B, roles, M, D); `reference_points` are
        (B, roles, M, .). `mask` (B, M) is false for queries that are padding."""
        roles = content.shape[1]
        mask = None if mask is None else mask[:, None].expand(-1, roles, -1)
        if self.intra_relation is not None and roles > 1:
            content = self.intra_relation.across_roles(content, position)
            content = self.self_attention(content, position, mask).flatten(1, 2)
        else:
            mask = None if mask is None else mask.flatten(1)
            content = self.self_attention(content.flatten(1, 2), position.flatten(1, 2), mask)
        reference_points = None if reference_points is None else reference_points.flatten(1, 2)
        content = self.cross_attention(
            content, content + position.flatten(1, 2), tokens, reference_points
        )
        return self.feedforward(content, content).unflatten(1, (roles, -1))


class Decoder(nn.Module):
    def __init__(self, layers: Iterable[DecoderLayer], d_model: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.norm = nn.LayerNorm(d_model)

    def forward(
        self,
        content: Tensor,
        position: Tensor,
        tokens: Tokens,
        reference_points: Tensor | None,
        mask: Tensor | None = None,
    ) -> Tensor:
        """The embeddings (L, B, roles, M, D) after each layer."""
        embeddings = []
        for layer in self.layers:
            content = layer(content, position, tokens, reference_points, mask)
            embeddings.append(content)
        return self.read_out(embeddings)

    def read_out(self, embeddings: list[Tensor]) -> Tensor:
        """Only the auxiliary losses need the earlier layers, so L is 1 outside training."""
        return self.norm(torch.stack(embeddings if self.training else embeddings[-1:]))
