"""Part-and-Sum Transformers (Dong et al., 2021)."""

from collections.abc import Callable, Mapping
from typing import cast

import torch
from torch import Tensor, nn

from relation_det.modeling.layers.heads import Heads, Outputs
from relation_det.modeling.layers.queries import LearnedQueries, Queries
from relation_det.modeling.layers.tokens import Tokens
from relation_det.modeling.layers.transformer import (
    Decoder,
    DecoderLayer,
    QueryAttention,
    TransformerConfig,
    mlp,
)
from relation_det.modeling.networks.pair_proposals import PairProposals, ProposalQueries

PARTS = ["subject", "predicate", "object"]
ROLES = {"composite": [*PARTS, "sum"], "tensor": PARTS, "vector": ["sum"]}
HEADS_OF_ROLE = {
    "subject": ["subject_class", "subject_box"],
    "predicate": ["predicate_class", "region_box"],
    "object": ["object_class", "object_box"],
}
HEADS_OF_ROLE["sum"] = [name for role in PARTS for name in HEADS_OF_ROLE[role]]


class SumInteraction(nn.Module):
    """Each part gains the sum, and the sum gains all parts (eq. 3). On (B, 4, M, D)."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.part_norm, self.sum_norm = nn.LayerNorm(config.d_model), nn.LayerNorm(config.d_model)

    def forward(self, content: Tensor, position: Tensor) -> Tensor:
        parts = self.part_norm(content[:, :3] + content[:, 3:])
        return torch.cat([parts, self.sum_norm(content.sum(1, keepdim=True))], 1)


class AttentionInteraction(nn.Module):
    """Self-attention among a relation's four queries (table 2). On (B, 4, M, D)."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention = QueryAttention(config)

    def forward(self, content: Tensor, position: Tensor) -> Tensor:
        return self.attention.across_roles(content, position)


INTERACTIONS = {"sum": SumInteraction, "attention": AttentionInteraction}


class PartAndSumDecoder(nn.Module):
    """Decodes part and sum queries side by side, with an interaction after each layer.

    `streams` is "independent" (each has its layers), "shared" (each goes through the same
    layers alone) or "mixed" (all go through the same layers together).
    """

    def __init__(
        self,
        config: TransformerConfig,
        layers: int,
        roles: list[str],
        streams: str = "independent",
        factorized: bool = True,
        interaction: str = "sum",
        reference_boxes: bool = False,
    ) -> None:
        super().__init__()

        def decoder(factorized: bool) -> Decoder:
            stack = [DecoderLayer(config, factorized, reference_boxes) for _ in range(layers)]
            return Decoder(stack, config.d_model)

        composite = roles == ROLES["composite"]
        self.decoders = nn.ModuleList([decoder(factorized and len(roles) > 1)])
        if composite and streams == "independent":
            self.decoders.append(decoder(factorized=False))
        apart = composite and streams != "mixed"
        self.streams = [slice(0, 3), slice(3, 4)] if apart else [slice(None)]
        interacts = composite and interaction != "none"
        self.interactions = nn.ModuleList(
            INTERACTIONS[interaction](config) for _ in range(layers if interacts else 0)
        )
        self.depth = layers

    def forward(self, queries: Queries, tokens: Tokens) -> Tensor:
        """The embeddings (L, B, roles, M, D)."""
        decoders = cast(list[Decoder], [self.decoders[0], self.decoders[-1]])
        history = []
        for depth in range(self.depth):
            decoded = []
            for decoder, roles in zip(decoders, self.streams, strict=False):
                content, position, reference_points, _, mask = queries.of_roles(roles)
                decoded.append(
                    decoder.layers[depth](content, position, tokens, reference_points, mask)
                )
            content = torch.cat(decoded, 1)
            if self.interactions:
                content = self.interactions[depth](content, queries.position)
            queries = queries._replace(content=content)
            history.append(content)
        embeddings = [
            decoder.read_out([content[:, roles] for content in history])
            for decoder, roles in zip(decoders, self.streams, strict=False)
        ]
        return torch.cat(embeddings, 2)


class PSTDecoder(nn.Module):
    """Encoded tokens -> the outputs of equations 4 and 5.

    The part queries give `subject_class`, `subject_box`, `object_class`, `object_box`,
    `predicate_class` and `region_box`. The sum query gives the same, prefixed `sum_`. In training,
    the three parts together give `triplet_class` and `triplet_box`.
    """

    state_shape = None

    def __init__(
        self,
        queries: LearnedQueries | ProposalQueries,
        layers: PartAndSumDecoder,
        roles: list[str],
        d_model: int,
        make_heads: Callable[[list[str]], Heads],
        triplet_types: int = 0,
        token_repeats: int = 1,
    ) -> None:
        super().__init__()
        self.queries, self.layers = queries, layers
        self.roles, self.token_repeats = roles, token_repeats
        self.heads = nn.ModuleDict({role: make_heads(HEADS_OF_ROLE[role]) for role in roles})
        self.triplet_class = nn.Linear(3 * d_model, triplet_types + 1) if triplet_types else None
        self.triplet_box = mlp(3 * d_model, d_model, d_model, 4) if triplet_types else None

    def forward(
        self, encoded: Mapping[str, Tokens], proposals: PairProposals | None, state: None = None
    ) -> Outputs:
        tokens, outputs = encoded["object"], Outputs()
        if self.token_repeats > 1:  # for table 7's wide vector queries
            tokens = tokens._replace(
                features=tokens.features.repeat(1, 1, self.token_repeats),
                position=tokens.position.repeat(1, 1, self.token_repeats),
            )
        queries = self.queries(tokens, proposals)
        embeddings = self.layers(queries, tokens).unbind(2)
        for role, embedding, priors in zip(self.roles, embeddings, queries.priors, strict=True):
            prefix = "sum_" if role == "sum" else ""
            outputs |= {prefix + k: v for k, v in self.heads[role](embedding, priors).items()}
        if self.training and self.triplet_class is not None and self.triplet_box is not None:
            parts = torch.cat(embeddings[:3], -1)
            outputs["triplet_class"] = self.triplet_class(parts).float()
            outputs["triplet_box"] = self.triplet_box(parts).float().sigmoid()
        return outputs

    def attention_roles(self) -> list[tuple[Decoder, list[str]]]:
        """Each decoder, with the roles of the queries that it is called on."""
        decoders = cast(list[Decoder], list(self.layers.decoders))
        if len(decoders) == 1:
            return [(decoders[0], self.roles)]
        return [(decoders[0], PARTS), (decoders[1], ["sum"])]
