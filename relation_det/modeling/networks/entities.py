"""Entity detectors, whose boxes seed the pair queries. Neither paper has them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.boxes import iou, to_logits
from relation_det.modeling.layers.heads import Heads, LabelSpace, Outputs
from relation_det.modeling.layers.tokens import Detections, Tokens
from relation_det.modeling.layers.transformer import DecoderLayer, LayerShape, mlp

ENTITY_HEADS = ["entity_class", "entity_box"]
FINEST_ANCHOR_SIZE = 0.15
UNLIKELY_LOGIT = -7.0
NEVER = -1e4
DUPLICATE_IOU = 0.6
CANDIDATES_PER_ENTITY = 4


def take(values: Tensor, index: Tensor) -> Tensor:
    """The rows `index` (B, K) of `values` (B, N, C)."""
    return values.gather(1, index[..., None].expand(-1, -1, values.shape[-1]))


class Entities(NamedTuple):
    """Only the embeddings carry a gradient: the boxes and classes have their own loss."""

    embeddings: Tensor  # (B, N, D)
    logits: Tensor  # (B, N, things + 1)
    boxes: Tensor  # (B, N, 4)

    @classmethod
    def of(cls, embeddings: Tensor, outputs: Outputs) -> "Entities":
        return cls(embeddings, *(outputs[name][-1].detach() for name in ENTITY_HEADS))

    def best(self, count: int) -> tuple["Entities", Tensor]:
        """The best, and their log scores (B, count). Duplicates of a better box come last."""
        scores, classes = self.logits.log_softmax(-1)[..., :-1].max(-1)
        # A tiny picture has fewer tokens than we ask for: its first fills the gaps.
        wanted = count * CANDIDATES_PER_ENTITY
        scores, index = F.pad(scores, (0, wanted), value=2 * NEVER).topk(wanted)
        index = torch.where(index < classes.shape[1], index, 0)
        boxes, classes = take(self.boxes, index), classes.gather(1, index)
        overlapping = iou(boxes[:, :, None], boxes[:, None]) > DUPLICATE_IOU
        duplicate = (
            (overlapping & (classes[:, :, None] == classes[:, None])).float().triu(1).amax(1)
        )
        scores, best = (scores + duplicate * NEVER / 100).topk(count)
        return Entities(*(take(field, index.gather(1, best)) for field in self)), scores


class TokenEntities(nn.Module):
    """Every token proposes a box around itself."""

    def __init__(self, shape: LayerShape, labels: LabelSpace) -> None:
        super().__init__()
        self.heads = Heads(ENTITY_HEADS, shape.width, labels, frozenset(["entity_box"]))

    def forward(self, tokens: Tokens) -> tuple[Entities, Outputs]:
        """The outputs are `entity_class` and `entity_box`."""
        sizes = [
            torch.full_like(centres, min(FINEST_ANCHOR_SIZE * 2**level, 0.9))
            for level, centres in enumerate(tokens.levels(tokens.centres))
        ]
        anchors = torch.cat([tokens.centres, torch.cat(sizes, 1)], -1)
        outputs = self.heads(tokens.features[None], {"entity_box": to_logits(anchors)})
        if tokens.padding is not None:
            logits, beside = outputs["entity_class"], tokens.padding[..., None]
            background = F.pad(logits.new_full((logits.shape[-1] - 1,), NEVER), (0, 1))
            outputs["entity_class"] = torch.where(beside, background, logits)
            outputs["entity_box"] = outputs["entity_box"].masked_fill(beside, 0)
        return Entities.of(tokens.features, outputs), outputs


class DetrEntities(nn.Module):
    """A frozen DETR's best detections. Each class starts from the COCO class of its name."""

    rows: Tensor

    def __init__(self, width: int, coco_rows: Sequence[int | None], count: int) -> None:
        super().__init__()
        self.count = count
        self.embed = nn.Linear(LayerShape().width, width)
        rows = torch.tensor([-1 if row is None else row for row in coco_rows])
        self.register_buffer("rows", rows, persistent=False)

    def forward(self, detections: Detections) -> Entities:
        best = detections.logits.softmax(-1)[..., :-1].amax(-1).topk(self.count).indices
        boxes, logits, embeddings = (take(field, best) for field in detections)
        logits = torch.where(self.rows >= 0, logits.log_softmax(-1)[..., self.rows], UNLIKELY_LOGIT)
        # Even where DETR is sure, only about half of what it sees is labelled.
        logits = F.pad(logits.clamp(min=UNLIKELY_LOGIT), (0, 1))
        return Entities(self.embed(embeddings), logits, boxes)


class RefinedEntities(nn.Module):
    """A small decoder over the tokens' best proposals and, if there are any, DETR's."""

    def __init__(
        self,
        shape: LayerShape,
        labels: LabelSpace,
        layers: int,
        proposals: int,
        detr: DetrEntities | None,
    ) -> None:
        super().__init__()
        self.proposer, self.proposals, self.detr = TokenEntities(shape, labels), proposals, detr
        self.class_embedding = nn.Linear(labels.things + 1, shape.width)
        self.position = mlp(4, shape.width, shape.width)
        self.layers = nn.ModuleList(DecoderLayer(shape, box_anchors=True) for _ in range(layers))
        self.heads = nn.ModuleList(
            Heads(ENTITY_HEADS, shape.width, labels, frozenset(ENTITY_HEADS)) for _ in range(layers)
        )

    def forward(self, tokens: Tokens) -> tuple[Entities, Outputs]:
        """The outputs are `entity_class`, `entity_box`, `proposal_class` and `proposal_box`."""
        everywhere, proposed = self.proposer(tokens)
        entities = everywhere.best(self.proposals)[0]
        if self.detr is not None:
            both = zip(entities, self.detr(tokens.detections), strict=True)
            entities = Entities(*(torch.cat(fields, 1) for fields in both))
        content = entities.embeddings + self.class_embedding(entities.logits.softmax(-1))
        history = []
        for layer, heads in zip(self.layers, self.heads, strict=True):
            boxes = entities.boxes[:, None]
            position = self.position(boxes * 4 - 2)
            content = layer(content[:, None], position, tokens, boxes.repeat(1, 1, 1, 2))[:, 0]
            priors = {"entity_class": entities.logits, "entity_box": to_logits(entities.boxes)}
            history.append(heads(content[None], priors))
            entities = Entities.of(content, history[-1])
        outputs = {name: torch.cat([one[name] for one in history]) for name in ENTITY_HEADS}
        return entities, outputs | {k.replace("entity", "proposal"): v for k, v in proposed.items()}
