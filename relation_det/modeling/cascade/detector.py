"""The whole detector, after Cascade R-CNN (Cai and Vasconcelos, 2018)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.boxes import iou, jittered
from relation_det.modeling.cascade.coco_cues import CocoCues
from relation_det.modeling.cascade.proposals import DenseHead, Guesses, Neck, best_proposals
from relation_det.modeling.cascade.stage import Stage
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.layers.tokens import FrozenOutput
from relation_det.modeling.networks.entities import GivenBoxes, take

PARTS = "box", "class", "object"  # the fields of `Guesses`, in the names of outputs
NOISY_BOXES, NOISE = 16, 0.15
CANDIDATES_PER_ENTITY = 5
# Soft-NMS: a box loses none of its score at the first IoU with a better one, and all at the second.
SUPPRESSION = 0.25, 0.75
# On the photos that it has learnt, the detector has no need of DETR and is never wrong. So on new
# ones it is too sure of itself, and heeds DETR too little.
TEMPERATURE, COCO_CLASS_GAIN, COCO_OBJECT_GAIN = 1.6, 2.0, 0.7


class CascadeDetector(nn.Module):
    """Its own proposals and a frozen DETR's go through the same stages."""

    rows: Tensor

    def __init__(
        self,
        width: int,
        coco_rows: Sequence[int | None],
        stages: int,
        proposals: int,
        detr_proposals: int,
    ) -> None:
        """`coco_rows` has, for each of our classes, the COCO id of its name."""
        super().__init__()
        self.proposals, self.detr_proposals = proposals, detr_proposals
        rows = torch.tensor([-1 if row is None else row for row in coco_rows])
        self.register_buffer("rows", rows, persistent=False)
        self.neck, self.proposer = Neck(width), DenseHead(width, len(rows))
        self.class_embedding = nn.Linear(len(rows), width, bias=False)
        self.stages = nn.ModuleList(Stage(width, len(rows)) for _ in range(stages))

    def forward(self, frozen: FrozenOutput, truth: GivenBoxes | None = None) -> Outputs:
        """From a batch of one size. Noisy copies of `truth` give the stages more to learn from.

        Returns:
            `anchors` and their guesses, as `dense_*`; and for L stages and K boxes,
            `stage_input` and `stage_box` (L, B, K, 4), `stage_class` (L, B, K, things) and
            `stage_object` (L, B, N), for the first N boxes, which are not those copies.
            `coco_classes` (B, K, things) are DETR's scores for the last stage's boxes.
        """
        assert frozen.detr is not None
        cues = CocoCues.of(frozen.detr, self.rows, self.detr_proposals)
        maps = self.neck(frozen, cues)
        anchors, embeddings, dense = self.proposer(maps.coarse)
        fixed = Guesses(*(one.detach() for one in dense))
        best = best_proposals(fixed, self.proposals)
        boxes = torch.cat([take(fixed.boxes, best), cues.boxes], 1)
        classes = torch.cat([take(fixed.class_logits, best).softmax(-1), cues.class_scores], 1)
        scores = fixed.object_logits.gather(1, best).sigmoid()
        scores = torch.cat([scores, cues.coco_scores.amax(-1)], 1)
        if truth is not None:
            chosen = torch.rand(len(boxes), NOISY_BOXES, truth.mask.shape[1], device=boxes.device)
            copies = take(truth.boxes, (chosen * truth.mask[:, None]).argmax(-1))
            boxes = torch.cat([boxes, jittered(copies, NOISE)], 1)

        def for_all(values: Tensor) -> Tensor:
            return F.pad(values, (0, 0, 0, boxes.shape[1] - values.shape[1]))

        content, history = for_all(take(embeddings, best)), []
        for stage in self.stages:
            content = content + self.class_embedding(for_all(classes))
            content, guesses = stage(content, boxes, scores, maps, cues)
            guesses = guesses._replace(object_logits=guesses.object_logits[:, : scores.shape[1]])
            history.append((boxes, *guesses))
            boxes, classes, scores = (one.detach() for one in guesses)
            classes, scores = classes.softmax(-1), scores.sigmoid()
        stacked = map(torch.stack, zip(*history, strict=True))
        outputs = dict(zip([f"stage_{name}" for name in ("input", *PARTS)], stacked, strict=True))
        outputs |= {f"dense_{name}": one for name, one in zip(PARTS, dense, strict=True)}
        return outputs | {"anchors": anchors, "coco_classes": cues.agreement(boxes)[0]}


def final_guesses(outputs: Outputs) -> Guesses:
    """The last stage's boxes, named and scored by all stages and by DETR."""
    boxes, classes, objects = (outputs[f"stage_{name}"] for name in PARTS)
    coco = outputs["coco_classes"]
    return Guesses(
        boxes[-1],
        classes.mean(0) / TEMPERATURE + COCO_CLASS_GAIN * coco,
        objects.mean(0) + COCO_OBJECT_GAIN * coco.amax(-1),
    )


def best_entities(guesses: Guesses, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes (B, count, 4), classes and scores. A box that may be of two classes comes twice."""
    things = guesses.class_logits.shape[-1]
    scores = guesses.class_logits.softmax(-1) * guesses.object_logits.sigmoid()[..., None]
    scores = scores.flatten(1)
    wanted = count * CANDIDATES_PER_ENTITY
    scores, index = F.pad(scores, (0, max(wanted - scores.shape[1], 0))).topk(wanted)
    boxes = take(guesses.boxes, (index // things).clamp(max=guesses.boxes.shape[1] - 1))
    classes = index % things
    is_alike = classes[:, :, None] == classes[:, None]
    overlaps = (iou(boxes[:, :, None], boxes[:, None]) * is_alike).triu(1).amax(1)
    least, most = SUPPRESSION
    scores, best = (scores * ((most - overlaps) / (most - least)).clamp(0, 1)).topk(count)
    return take(boxes, best), classes.gather(1, best), scores
