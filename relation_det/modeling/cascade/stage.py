"""One stage of the cascade: it looks at each box, and then names, scores and moves it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.backbones import dino
from relation_det.modeling.boxes import iou, shifted, to_corners
from relation_det.modeling.cascade.coco_cues import AGREEMENT_FEATURES, PART_FEATURES, CocoCues
from relation_det.modeling.cascade.pooling import Bins, box_weights, grid_points
from relation_det.modeling.cascade.proposals import (
    FINE_WIDTH,
    NARROW_WIDTH,
    Guesses,
    Maps,
    gelu_mlp,
)
from relation_det.modeling.layers.heads import NamedClassifier

COARSE_BINS, FINE_BINS, OUTLINE_BINS = 5, 8, 12
OUTLINE_MAPS, OUTLINE_CHANNELS = 6, 24
HEADS = 4


class Outline(nn.Module):
    """Reads where, in and around a box, the picture looks like the box's middle.

    That shows a thing's extent whatever its class, so each labelled box teaches all classes.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, FINE_WIDTH))
        self.convolve = nn.Conv2d(OUTLINE_MAPS, OUTLINE_CHANNELS, 4, stride=2, padding=1)
        self.embed = nn.Linear(OUTLINE_CHANNELS * (OUTLINE_BINS // 2) ** 2, width)

    def forward(self, content: Tensor, boxes: Tensor, likeness: Tensor, maps: Maps) -> Tensor:
        coarse, fine = (Bins.over(boxes, 2, OUTLINE_BINS, one) for one in (maps.coarse, maps.fine))
        core = _likeness(box_weights(boxes, 0.3, maps.coarse), maps.dino_directions)
        texture = _likeness(box_weights(boxes, 0.4, maps.fine), maps.fine_directions)
        mask = self.query(content) @ maps.fine.flatten(1, 2).transpose(1, 2)
        seen = [
            *(3 * coarse.of_own(likeness), 3 * coarse.of_own(core), coarse.in_picture()),
            *(3 * fine.of_own(texture), fine.of_own(mask) / 4, 3 * _colour_likeness(boxes, maps)),
        ]
        features = F.gelu(self.convolve(torch.stack(seen, 2).flatten(0, 1)))
        return self.embed(features.reshape(*boxes.shape[:2], -1))


def _likeness(weights: Tensor, directions: Tensor) -> Tensor:
    """(B, K, cells): each cell's cosine with each box's mean."""
    return F.normalize(weights @ directions, dim=-1) @ directions.transpose(1, 2)


def _colour_likeness(boxes: Tensor, maps: Maps) -> Tensor:
    offsets = (grid_points(OUTLINE_BINS, OUTLINE_BINS, boxes) - 0.5) * 2
    points = boxes[:, :, None, :2] + boxes[:, :, None, 2:] * offsets
    colours = F.grid_sample(maps.colours, points * 2 - 1, "bilinear", "border", False)
    colours, middle = colours.unflatten(-1, (OUTLINE_BINS, -1)), OUTLINE_BINS // 3
    mean = colours[..., middle:-middle, middle:-middle].mean((-1, -2), keepdim=True)
    return (-(colours - mean).abs().sum(1)).exp()


class BoxAttention(nn.Module):
    """Each box attends to the proposals, by their content, their scores and how they lie to it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.bias, self.output = gelu_mlp(6, 16, HEADS), nn.Linear(width, width)
        nn.init.zeros_(self.output.weight)

    def forward(self, content: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
        """`scores` (B, N) are those of the first N boxes, which alone are attended to."""
        count = scores.shape[1]
        own, other = boxes[:, :, None], boxes[:, None, :count]
        apart = (other[..., :2] - own[..., :2]) / (other[..., 2:] + own[..., 2:])
        overlaps = iou(own, other)[..., None]
        layout = [3 * overlaps, (2 * apart).clamp(-3, 3), (other[..., 2:] / own[..., 2:]).log()]
        layout.append(3 * scores[:, None, :, None].expand_as(overlaps))
        bias = 2 * self.bias(torch.cat(layout, -1)).permute(0, 3, 1, 2)
        projected = self.project(content).unflatten(-1, (3, HEADS, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(query, key[:, :, :count], value[:, :, :count], bias)
        return self.output(seen.transpose(1, 2).flatten(2))


class Stage(nn.Module):
    def __init__(self, width: int, things: int) -> None:
        super().__init__()
        self.pooled, self.look = nn.Linear(2 * width, width), nn.Linear(dino.WIDTH, width)
        self.coarse = nn.Linear(COARSE_BINS**2 * NARROW_WIDTH, width)
        self.fine = nn.Linear(FINE_BINS**2 * FINE_WIDTH, width)
        self.place = gelu_mlp(10 + PART_FEATURES, width, width)
        self.agreement = nn.Linear(AGREEMENT_FEATURES + 1, width)
        self.coco_class_embedding = nn.Linear(things, width, bias=False)
        self.outline, self.attention = Outline(width), BoxAttention(width)
        self.feedforward = nn.Sequential(nn.LayerNorm(width), gelu_mlp(width, 2 * width, width))
        self.norm = nn.LayerNorm(width)
        self.entity_class = NamedClassifier(width, things)
        self.trust = nn.Parameter(torch.ones(()))  # in DETR's classes
        self.objectness = gelu_mlp(width, width, 1, zeroed=True)
        self.deltas = gelu_mlp(width, width, 4, zeroed=True)

    def forward(
        self, content: Tensor, boxes: Tensor, scores: Tensor, maps: Maps, cues: CocoCues
    ) -> tuple[Tensor, Guesses]:
        """
        Args:
            content: (B, K, D), from the stage before.
            scores: (B, N), of the first N boxes. The rest are noisy copies of the true ones.
        """
        inner = box_weights(boxes, 0.6, maps.coarse)
        likeness = _likeness(inner + box_weights(boxes, 0.3, maps.coarse), maps.dino_directions)
        own = inner * (5 * likeness).exp()  # the thing itself, without its background
        own = own / (own.sum(-1, keepdim=True) + 1e-6)
        cells = maps.coarse.flatten(1, 2)
        pooled = torch.cat([own @ cells, box_weights(boxes, 1.2, maps.coarse) @ cells], -1)
        place = [boxes * 4 - 2, to_corners(boxes) * 4 - 2, (boxes[..., 2:] + 0.005).log() + 1.5]
        coco_classes, agreement = cues.agreement(boxes)
        before = F.pad(scores, (0, boxes.shape[1] - scores.shape[1]))[..., None]
        content = (
            content
            + self.pooled(pooled)
            + self.look(own @ maps.dino)
            + self.coarse(Bins.over(boxes, 1.6, COARSE_BINS, maps.narrow).of_shared(maps.narrow))
            + self.fine(Bins.over(boxes, 1.6, FINE_BINS, maps.fine).of_shared(maps.fine))
            + self.place(torch.cat([*place, cues.as_parts(boxes)], -1))
            + self.agreement(torch.cat([agreement, before], -1) / 4)
            + self.coco_class_embedding(3 * coco_classes)
        )
        content = content + self.outline(content, boxes, likeness, maps)
        content = content + self.attention(content, boxes, scores)
        content = self.norm(content + self.feedforward(content))
        return content, Guesses(
            shifted(boxes, self.deltas(content) / 2),
            self.entity_class(content) + 4 * self.trust * coco_classes,
            self.objectness(content)[..., 0] - 2 + 1.5 * coco_classes.amax(-1),
        )
