"""The Decoupled Dynamic Scene-graph generator (Iftekhar et al., 2025)."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn

from relation_det.modeling.layers.heads import Heads, Outputs
from relation_det.modeling.layers.temporal import TemporalDecoder
from relation_det.modeling.layers.tokens import Tokens
from relation_det.modeling.layers.transformer import Decoder
from relation_det.modeling.networks.pair_proposals import PairProposals

PAIR_BOX_VALUES = 8


class Branch(nn.Module):
    """Queries, a temporal decoder, a spatial decoder and heads (figure 3)."""

    def __init__(
        self, queries: nn.Module, temporal: TemporalDecoder | None, decoder: Decoder, heads: Heads
    ) -> None:
        super().__init__()
        self.queries, self.temporal, self.decoder, self.heads = queries, temporal, decoder, heads


class DDSDecoder(nn.Module):
    """Encoded tokens and the state of the frame before -> outputs, with this frame's `state`.

    The "object" branch gives `subject_class`, `subject_box`, `object_class` and `object_box`; the
    "relation" branch `predicate_class` and `region_box`. An "object" branch alone gives them all,
    which is QPIC's design. Branches run in the order given; with `share_queries`, the second
    starts from the first one's embeddings.

    The state is (B, M, state_width): each branch's embeddings, the proposals' boxes if any,
    and a 1. All zeros stands for "no frame before".
    """

    def __init__(
        self,
        branches: dict[str, Branch],
        d_model: int,
        queries: int,
        from_proposals: bool = False,
        share_queries: bool = False,
    ) -> None:
        super().__init__()
        self.branches, self.share_queries = nn.ModuleDict(branches), share_queries
        self.state_parts = [d_model] * len(branches) + [PAIR_BOX_VALUES * from_proposals, 1]
        temporal = branches["object"].temporal is not None
        self.state_shape = (queries, sum(self.state_parts)) if temporal else None

    def forward(
        self, encoded: Mapping[str, Tokens], proposals: PairProposals | None, state: Tensor | None
    ) -> Outputs:
        outputs = Outputs()
        boxes = None if proposals is None else proposals.boxes
        if self.state_shape is not None:
            if state is None:
                centres = encoded["object"].centres
                state = centres.new_zeros(centres.shape[0], *self.state_shape)
            *pasts, past_boxes, flag = state.split(self.state_parts, -1)

        decoded: list[Tensor] = []
        for index, (name, branch) in enumerate(self._named_branches()):
            own_tokens = encoded.get(name, encoded["object"])
            content, position, reference_points, priors, mask = branch.queries(
                own_tokens, proposals
            )
            if self.share_queries and decoded:
                content = content + decoded[0][:, None]
            if branch.temporal is not None:
                content = branch.temporal(
                    content[:, 0], position[:, 0], pasts[index], flag > 0, boxes, past_boxes
                )[:, None]
            embeddings = branch.decoder(content, position, own_tokens, reference_points, mask)[
                :, :, 0
            ]
            outputs |= branch.heads(self._to_common_depth(embeddings), priors[0])
            decoded.append(embeddings[-1].float())

        if self.state_shape is not None:
            kept = decoded if boxes is None else [*decoded, boxes]
            outputs["state"] = torch.cat([*kept, torch.ones_like(flag)], -1).detach()
        return outputs

    def _named_branches(self) -> list[tuple[str, Branch]]:
        return cast(list[tuple[str, Branch]], list(self.branches.items()))

    def _to_common_depth(self, embeddings: Tensor) -> Tensor:
        """Auxiliary losses pair the branches' layers from the last back. A shallower branch
        fills up with its first layer."""
        depth = max(len(branch.decoder.layers) for _, branch in self._named_branches())
        missing = depth - len(embeddings) if self.training else 0
        return torch.cat([*[embeddings[:1]] * missing, embeddings])

    def attention_roles(self) -> list[tuple[Decoder, list[str]]]:
        """Each decoder, with the roles of the queries that it is called on."""
        return [(branch.decoder, [name]) for name, branch in self._named_branches()]
