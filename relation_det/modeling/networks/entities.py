"""The first stage of a two-stage model: its own entity detector. Neither paper has one."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.boxes import iou, to_corners, to_logits
from relation_det.modeling.layers.heads import Heads, LabelSpace, Outputs
from relation_det.modeling.layers.tokens import DetrOutput, ImageFeatures
from relation_det.modeling.layers.transformer import DecoderLayer, TransformerConfig, mlp
from relation_det.postprocess.duplicates import find_duplicates
from relation_det.structures import UNNAMED

ENTITY_HEADS = ["entity_class", "entity_box"]
FINEST_BOX_SIZE = 0.15
UNLIKELY_LOGIT = -7.0
NEVER = -1e4
ENTITY_NMS_IOU = 0.6
CANDIDATES_PER_ENTITY = 4
CLASS_SHARE = 0.3  # how much a given box's class counts, beside its IoU, in finding its detection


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
        duplicate = find_duplicates(scores, [classes], [to_corners(boxes)], ENTITY_NMS_IOU, torch)
        scores, best = (scores + duplicate * NEVER / 100).topk(count)
        return Entities(*(take(field, index.gather(1, best)) for field in self)), scores


class GivenBoxes(NamedTuple):
    boxes: Tensor  # (B, N, 4)
    classes: Tensor  # (B, N): the model's class, or UNNAMED if it has none of that name
    names: Tensor  # (B, N, NAME_SIZE or 0): text embeddings; zeros for a box with no name
    mask: Tensor  # (B, N), false for padding

    def padded_to(self, count: int) -> "GivenBoxes":
        more = max(count - self.boxes.shape[1], 0)
        return GivenBoxes(*(F.pad(one, (0, 0) * (one.ndim - 2) + (0, more)) for one in self))

    def with_known_classes(self, logits: Tensor) -> Tensor:
        """A model's own logits (B, N, things + 1), overruled where the class is known.

        Each of these boxes is a real thing, so the last logit is ruled out.
        """
        column = torch.arange(logits.shape[-1], device=logits.device)
        known = torch.where(column == self.classes[..., None], 0.0, NEVER)
        own = logits.masked_fill(column == len(column) - 1, NEVER)
        return torch.where(self.classes[..., None] == UNNAMED, own, known)


class SelectedEntities(NamedTuple):
    """Those between which relations are sought."""

    embeddings: Tensor  # (B, N, D), which tell their classes too
    logits: Tensor  # (B, N, things + 1)
    boxes: Tensor  # (B, N, 4)
    log_scores: Tensor  # (B, N)
    mask: Tensor | None = None  # (B, N), false for padding
    names: Tensor | None = None  # (B, N, NAME_SIZE)


class DetectedEntities(nn.Module):
    """A detector's best entities; or for each given box, the detection that fits it best."""

    needs_boxes = False

    def __init__(self, detector: nn.Module, d_model: int, things: int, count: int) -> None:
        super().__init__()
        self.detector, self.count = detector, count
        self.class_embedding = nn.Linear(things, d_model)

    def forward(
        self, image: ImageFeatures, given: GivenBoxes | None
    ) -> tuple[SelectedEntities, Outputs]:
        detected, outputs = self.detector(image)
        if given is None:
            (embeddings, logits, boxes), scores = detected.best(self.count)
        else:
            chances = detected.logits.softmax(-1)[..., :-1].mT
            agreement = take(chances, given.classes.clamp(min=0))
            agreement = agreement.where(given.classes[..., None] != UNNAMED, chances.amax(1, True))
            fit = iou(given.boxes[:, :, None], detected.boxes[:, None]) + CLASS_SHARE * agreement
            embeddings, logits, _ = (take(field, fit.argmax(-1)) for field in detected)
            logits, boxes = given.with_known_classes(logits), given.boxes
            scores = torch.zeros_like(boxes[..., 0])
        embeddings = embeddings + self.class_embedding(logits[..., :-1].softmax(-1))
        mask = None if given is None else given.mask
        return SelectedEntities(embeddings, logits, boxes, scores, mask), outputs


class TokenEntities(nn.Module):
    """Every token proposes a box around itself."""

    def __init__(self, config: TransformerConfig, labels: LabelSpace) -> None:
        super().__init__()
        self.heads = Heads(ENTITY_HEADS, config.d_model, labels, frozenset(["entity_box"]))

    def forward(self, image: ImageFeatures) -> tuple[Entities, Outputs]:
        """The outputs are `entity_class` and `entity_box`."""
        tokens = image.tokens
        sizes = [
            torch.full_like(centres, min(FINEST_BOX_SIZE * 2**level, 0.9))
            for level, centres in enumerate(tokens.levels(tokens.centres))
        ]
        reference_points = torch.cat([tokens.centres, torch.cat(sizes, 1)], -1)
        outputs = self.heads(tokens.features[None], {"entity_box": to_logits(reference_points)})
        if tokens.padding is not None:
            logits, beside = outputs["entity_class"], tokens.padding[..., None]
            background = F.pad(logits.new_full((logits.shape[-1] - 1,), NEVER), (0, 1))
            outputs["entity_class"] = torch.where(beside, background, logits)
            outputs["entity_box"] = outputs["entity_box"].masked_fill(beside, 0)
        return Entities.of(tokens.features, outputs), outputs


class DetrEntities(nn.Module):
    """A frozen DETR's best detections. Each class starts from the COCO class of its name."""

    rows: Tensor

    def __init__(self, d_model: int, coco_rows: Sequence[int | None], count: int) -> None:
        super().__init__()
        self.count = count
        self.embed = nn.Linear(TransformerConfig.d_model, d_model)
        rows = torch.tensor([-1 if row is None else row for row in coco_rows])
        self.register_buffer("rows", rows, persistent=False)

    def forward(self, detections: DetrOutput) -> Entities:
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
        config: TransformerConfig,
        labels: LabelSpace,
        layers: int,
        proposals: int,
        detr: DetrEntities | None,
    ) -> None:
        super().__init__()
        self.proposer, self.proposals, self.detr = TokenEntities(config, labels), proposals, detr
        self.class_embedding = nn.Linear(labels.things + 1, config.d_model)
        self.position = mlp(4, config.d_model, config.d_model)
        self.layers = nn.ModuleList(
            DecoderLayer(config, reference_boxes=True) for _ in range(layers)
        )
        self.heads = nn.ModuleList(
            Heads(ENTITY_HEADS, config.d_model, labels, frozenset(ENTITY_HEADS))
            for _ in range(layers)
        )

    def forward(self, image: ImageFeatures) -> tuple[Entities, Outputs]:
        """The outputs are `entity_class`, `entity_box`, `proposal_class` and `proposal_box`."""
        everywhere, proposed = self.proposer(image)
        entities = everywhere.best(self.proposals)[0]
        if self.detr is not None:
            both = zip(entities, self.detr(image.detr), strict=True)
            entities = Entities(*(torch.cat(fields, 1) for fields in both))
        content = entities.embeddings + self.class_embedding(entities.logits.softmax(-1))
        history = []
        for layer, heads in zip(self.layers, self.heads, strict=True):
            boxes = entities.boxes[:, None]
            position = self.position(boxes * 4 - 2)
            content = layer(content[:, None], position, image.tokens, boxes.repeat(1, 1, 1, 2))[
                :, 0
            ]
            priors = {"entity_class": entities.logits, "entity_box": to_logits(entities.boxes)}
            history.append(heads(content[None], priors))
            entities = Entities.of(content, history[-1])
        outputs = {name: torch.cat([one[name] for one in history]) for name in ENTITY_HEADS}
        return entities, outputs | {k.replace("entity", "proposal"): v for k, v in proposed.items()}
