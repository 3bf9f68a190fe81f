"""What two boxes' class names and geometry alone say about their relation."""

import torch
from torch import Tensor, nn

from relation_det.modeling.layers.heads import NAME_SIZE, NamedClassifier
from relation_det.modeling.layers.transformer import mlp
from relation_det.modeling.networks.pair_proposals import GEOMETRY_FEATURES, pair_geometry

WIDTH = 128
NAME_NOISE = 0.1  # as a share of a name's own size, so that like names are treated alike
DROPOUT = 0.1
FIRST_LOGIT = -6.0


class PairPrior(nn.Module):
    """It needs no pixels, so labels without photos teach it, and it carries over to any classes."""

    def __init__(self, predicates: int) -> None:
        super().__init__()
        self.name = mlp(NAME_SIZE, WIDTH, 4 * WIDTH)
        self.geometry = mlp(GEOMETRY_FEATURES, WIDTH, WIDTH)
        self.combine = nn.Sequential(
            *(nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(WIDTH, WIDTH)),
            *(nn.ReLU(), nn.Dropout(DROPOUT)),
        )
        self.relatedness = nn.Linear(WIDTH, 1)
        self.predicate_class = NamedClassifier(WIDTH, predicates)

    def embed(self, names: Tensor) -> Tensor:
        """Text embeddings (..., NAME_SIZE) -> (..., 4 WIDTH)"""
        names = names * NAME_SIZE**0.5
        return self.name(names + NAME_NOISE * torch.randn_like(names) if self.training else names)

    def of_pairs(self, subjects: Tensor, objects: Tensor, boxes: Tensor) -> Tensor:
        """Embedded names, which broadcast, and both boxes (..., 8) -> logits (..., predicates)"""
        as_subject, _, left, _ = subjects.chunk(4, -1)
        _, as_object, _, right = objects.chunk(4, -1)
        names = as_subject + as_object + left * right
        pairs = self.combine(names + self.geometry(pair_geometry(boxes)))
        return self.predicate_class(pairs).float() + self.relatedness(pairs).float() + FIRST_LOGIT

    def forward(self, names: Tensor, boxes: Tensor) -> Tensor:
        """Names (B, N, NAME_SIZE) and boxes (B, N, 4) -> logits (B, N * N, predicates)"""
        embedded = self.embed(names)
        both = torch.cat(torch.broadcast_tensors(boxes[:, :, None], boxes[:, None]), -1)
        return self.of_pairs(embedded[:, :, None], embedded[:, None], both).flatten(1, 2)
