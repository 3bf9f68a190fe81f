"""From a frozen backbone's maps to features, and to a first guess from each cell."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.backbones import dino, self_similarity
from relation_det.modeling.backbones.frozen import DETR_WIDTH, FINE_CHANNELS
from relation_det.modeling.boxes import iou, shifted
from relation_det.modeling.cascade.coco_cues import PART_FEATURES, CocoCues
from relation_det.modeling.cascade.pooling import grid_points
from relation_det.modeling.layers.heads import NamedClassifier
from relation_det.modeling.layers.linear import Linear
from relation_det.modeling.layers.tokens import FrozenOutput
from relation_det.modeling.networks.entities import NEVER, take

ANCHOR_SIZES = 0.04, 0.134, 0.45
NARROW_WIDTH, FINE_WIDTH = 32, 16
CANDIDATES, PROPOSAL_NMS_IOU = 300, 0.55
# Added to the logit as the area shrinks by a factor of e: small things are rarely sure at first.
SMALL_BONUS = 0.15


def gelu_mlp(inputs: int, hidden: int, outputs: int, zeroed: bool = False) -> nn.Sequential:
    last = Linear(hidden, outputs)
    for parameter in last.parameters() if zeroed else ():
        nn.init.zeros_(parameter)
    return nn.Sequential(Linear(inputs, hidden, "gelu"), last)


def _convolved(layer: nn.Module, cells: Tensor) -> Tensor:
    return layer(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _directions(cells: Tensor) -> Tensor:
    """(B, h, w, C) -> (B, h * w, C), whose dot products say how alike two cells are."""
    cells = cells.flatten(1, 2)
    return F.normalize(cells - cells.mean(1, keepdim=True), dim=-1)


class Maps(NamedTuple):
    """What the stages read. The fine maps have twice the rows and columns."""

    coarse: Tensor  # (B, h, w, D)
    narrow: Tensor  # (B, h, w, NARROW_WIDTH)
    fine: Tensor  # (B, 2 h, 2 w, FINE_WIDTH)
    dino: Tensor  # (B, h * w, dino.WIDTH)
    dino_directions: Tensor
    fine_directions: Tensor
    colours: Tensor  # (B, 3, ., .)


class Neck(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(DETR_WIDTH + dino.WIDTH, width)
        self.layout = gelu_mlp(2 + self_similarity.CHANNELS + PART_FEATURES, width, width)
        self.project_fine = nn.Linear(FINE_CHANNELS, NARROW_WIDTH)
        self.down = nn.Conv2d(NARROW_WIDTH, width, 2, stride=2)
        self.spread = nn.Conv2d(width, width, 5, padding=2, groups=width)
        self.mix = nn.Sequential(nn.LayerNorm(width), gelu_mlp(width, 2 * width, width))
        self.first_norm, self.last_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.narrow, self.up = nn.Linear(width, NARROW_WIDTH), nn.Linear(width, NARROW_WIDTH)
        self.mix_fine = nn.Conv2d(NARROW_WIDTH, FINE_WIDTH, 3, padding=1)

    def forward(self, frozen: FrozenOutput, cues: CocoCues) -> Maps:
        assert frozen.fine is not None and frozen.thumbnail is not None
        cells, raw_fine = (one.permute(0, 2, 3, 1) for one in (frozen.features, frozen.fine))
        cells, extents = cells.split([self.project.in_features, self_similarity.CHANNELS], -1)
        places = grid_points(cells.shape[1], cells.shape[2], cells).expand(cells.shape[0], -1, -1)
        as_parts = cues.as_parts(F.pad(places, (0, 2), value=0.1))
        layout = [places * 4 - 2, extents.flatten(1, 2) / self_similarity.GAIN, as_parts]
        layout = self.layout(torch.cat(layout, -1)).reshape(*cells.shape[:3], -1)

        fine = self.project_fine(raw_fine)
        coarse = self.first_norm(self.project(cells) + 3 * layout + _convolved(self.down, fine))
        coarse = self.last_norm(coarse + self.mix(_convolved(self.spread, coarse)))
        enlarged = F.interpolate(self.up(coarse).permute(0, 3, 1, 2), None, 2.0, "bilinear")
        fine = _convolved(self.mix_fine, F.gelu(fine + enlarged.permute(0, 2, 3, 1)))
        looks = cells[..., -dino.WIDTH :]
        return Maps(
            *(coarse, self.narrow(coarse), fine.contiguous(), looks.flatten(1, 2)),
            *(_directions(looks), _directions(raw_fine), frozen.thumbnail),
        )


class Guesses(NamedTuple):
    boxes: Tensor  # (B, K, 4)
    class_logits: Tensor  # (B, K, things): which class it is, if it is anything
    object_logits: Tensor  # (B, K): whether it is a labelled thing, and well boxed


def best_proposals(guesses: Guesses, count: int) -> Tensor:
    """Their positions (B, count). One that overlaps a better one falls behind."""
    boxes = guesses.boxes
    logits = guesses.object_logits - SMALL_BONUS * (boxes[..., 2] * boxes[..., 3] + 1e-3).log()
    # A tiny picture has fewer anchors than we ask for: its first fills the gaps.
    wanted = max(count, CANDIDATES)
    ranked, index = F.pad(logits, (0, wanted), value=NEVER).topk(wanted)
    index = torch.where(index < logits.shape[1], index, 0)
    boxes = take(boxes, index)
    overlaps = iou(boxes[:, :, None], boxes[:, None]).triu(1).amax(1)
    ranked = ranked - 20 * (overlaps - PROPOSAL_NMS_IOU).clamp(min=0)
    return index.gather(1, ranked.topk(count).indices)


class DenseHead(nn.Module):
    """Each cell has an anchor of each size, A in all."""

    sizes: Tensor

    def __init__(self, width: int, things: int) -> None:
        super().__init__()
        self.register_buffer("sizes", torch.tensor(ANCHOR_SIZES)[:, None], persistent=False)
        self.predict = gelu_mlp(width, width, 5 * len(ANCHOR_SIZES), zeroed=True)
        self.embed = nn.Linear(width, width * len(ANCHOR_SIZES))
        self.entity_class = NamedClassifier(width, things)

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor, Guesses]:
        """(B, h, w, D) -> anchors (1, A, 4), their embeddings (B, A, D), and their guesses."""
        batch, rows, columns, width = cells.shape
        centres = grid_points(rows, columns, cells)[:, None]
        anchors = torch.cat(torch.broadcast_tensors(centres, self.sizes), -1).flatten(0, 1)[None]
        predicted = self.predict(cells).reshape(batch, -1, 5)
        embeddings = F.layer_norm(self.embed(cells).reshape(batch, -1, width), (width,))
        boxes = shifted(anchors, predicted[..., :4])
        return (
            anchors,
            embeddings,
            Guesses(boxes, self.entity_class(embeddings), predicted[..., 4] - 4),
        )
