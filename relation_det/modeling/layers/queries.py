"""The queries that a decoder starts from."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.layers.tokens import Tokens
from relation_det.modeling.layers.transformer import TransformerConfig

BOX_NAMES = ("subject_box", "object_box", "region_box")
FIRST_SIZE_LOGIT = -2.0


class Queries(NamedTuple):
    content: Tensor  # (B, roles, M, D)
    position: Tensor  # (B, roles, M, D)
    reference_points: Tensor | None  # (B, roles, M, 2 or 8), for deformable attention
    priors: list[dict[str, Tensor]]  # for each role, head name -> logits (B, M, .)
    mask: Tensor | None = None  # (B, M), false for padding

    def of_roles(self, roles: slice) -> "Queries":
        reference_points = (
            None if self.reference_points is None else self.reference_points[:, roles]
        )
        content, position = self.content[:, roles], self.position[:, roles]
        return Queries(content, position, reference_points, self.priors[roles], self.mask)


class LearnedQueries(nn.Module):
    """The papers' queries: the same for every picture."""

    def __init__(self, config: TransformerConfig, roles: int, count: int) -> None:
        super().__init__()
        size = (roles, count, config.d_model)
        self.position = nn.Parameter(torch.randn(size))
        # DETR's dense decoder was trained from zeros.
        self.content = nn.Parameter(torch.randn(size) if config.deformable else torch.zeros(size))
        self.reference = nn.Linear(config.d_model, 2) if config.deformable else None
        if self.reference is not None:
            nn.init.xavier_uniform_(self.reference.weight)
        self.prior_names = frozenset(BOX_NAMES if config.deformable else ())

    def forward(self, tokens: Tokens, proposals: None = None) -> Queries:
        batch = (tokens.features.shape[0], -1, -1, -1)
        content, position = self.content.expand(batch), self.position.expand(batch)
        if self.reference is None:
            return Queries(content, position, None, [{} for _ in range(content.shape[1])])
        with torch.autocast(position.device.type, enabled=False):
            points = self.reference(self.position).expand(batch)
        boxes = F.pad(points, (0, 2), value=FIRST_SIZE_LOGIT)
        priors = [dict.fromkeys(BOX_NAMES, role) for role in boxes.unbind(1)]
        return Queries(content, position, points.sigmoid(), priors)
