"""Entity detectors, whose boxes seed the pair queries. Neither paper has them."""

import torch
from torch import Tensor, nn

from relation_det.modeling.boxes import to_logits
from relation_det.modeling.layers.heads import Heads, LabelSpace, Outputs
from relation_det.modeling.layers.queries import LearnedQueries
from relation_det.modeling.layers.tokens import Tokens
from relation_det.modeling.layers.transformer import Decoder, DecoderLayer, LayerShape

ENTITY_HEADS = ["entity_class", "entity_box"]
FINEST_ANCHOR_SIZE = 0.15
BACKGROUND_LOGIT = 4.0


class TokenEntities(nn.Module):
    """Every token proposes a box around itself: quick to learn from scratch."""

    def __init__(self, shape: LayerShape, labels: LabelSpace) -> None:
        super().__init__()
        self.heads = Heads(ENTITY_HEADS, shape.width, labels, frozenset(["entity_box"]))
        self.heads["entity_class"][-1].bias.data[-1] = BACKGROUND_LOGIT

    def forward(self, tokens: Tokens) -> tuple[Tensor, Outputs]:
        """Embeddings (B, N, D), and `entity_class` and `entity_box`."""
        sizes = [
            torch.full_like(centres, min(FINEST_ANCHOR_SIZE * 2**level, 0.9))
            for level, centres in enumerate(tokens.levels(tokens.centres))
        ]
        anchors = torch.cat([tokens.centres, torch.cat(sizes, 1)], -1)
        outputs = self.heads(tokens.features[None], {"entity_box": to_logits(anchors)})
        if tokens.padding is not None:
            logits = outputs["entity_class"]
            background = torch.zeros_like(logits[0, 0, 0])
            background[-1] = 1e4
            outputs["entity_class"] = torch.where(tokens.padding[..., None], background, logits)
            outputs["entity_box"] = outputs["entity_box"].masked_fill(tokens.padding[..., None], 0)
        return tokens.features, outputs


class DecoderEntities(nn.Module):
    """DETR's own decoder and heads, which know people and things from the first step."""

    def __init__(self, shape: LayerShape, labels: LabelSpace, layers: int, queries: int) -> None:
        super().__init__()
        self.queries = LearnedQueries(shape, 1, queries)
        self.decoder = Decoder([DecoderLayer(shape) for _ in range(layers)], shape.width)
        self.heads = Heads(ENTITY_HEADS, shape.width, labels, frozenset())

    def forward(self, tokens: Tokens) -> tuple[Tensor, Outputs]:
        """Embeddings (B, queries, D), and `entity_class` and `entity_box`."""
        queries = self.queries(tokens)
        embeddings = self.decoder(queries.content, queries.position, tokens, None)[:, :, 0]
        return embeddings[-1], self.heads(embeddings, {})
