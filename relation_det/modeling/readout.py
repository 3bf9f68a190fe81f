"""From a network's outputs to probabilities, boxes and the pairs that index them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.boxes import to_corners
from relation_det.modeling.layers.heads import LabelSpace, Outputs
from relation_det.postprocess.post_processor import Candidates, DetectorOutput


@dataclass(frozen=True)
class Readout:
    """Reads the last decoder layer, and averages over the heads with the given name `prefixes`
    (PST's combined inference, section 4.1). Each query has two boxes of its own."""

    labels: LabelSpace
    prefixes: list[str]
    classes_per_box: int = 1
    fixed_subject: int | None = None

    def __call__(self, outputs: Outputs, picture: int) -> Candidates:
        boxes, chances, predicates = self._of_queries(outputs, picture)
        pairs = torch.arange(len(boxes), device=boxes.device).view(2, -1).T
        return self._candidates(boxes, chances, pairs, predicates)

    def of_given_boxes(self, outputs: Outputs, picture: int) -> Candidates:
        """They stay as they are, whatever a decoder makes of them."""
        scores, classes = outputs["selected_logits"][picture, :, :-1].softmax(-1).topk(1)
        real = outputs["pair_mask"][picture]
        predicates = self._read(outputs, "predicate_class", picture)[real]
        boxes = to_corners(outputs["selected_boxes"][picture])
        return Candidates(
            boxes, classes, scores, outputs["pair_indices"][picture, real], predicates
        )

    def of_detector(self, outputs: Outputs, picture: int) -> DetectorOutput | None:
        """None for a one-stage model."""
        if "selected_logits" not in outputs:
            return None
        return DetectorOutput(
            to_corners(outputs["selected_boxes"][picture].float()).clamp(0, 1),
            outputs["selected_logits"][picture].float().softmax(-1)[:, :-1],
            outputs["pair_indices"][picture],
        )

    def _read(self, outputs: Outputs, name: str, picture: int) -> Tensor:
        values = torch.stack([outputs[prefix + name][-1, picture] for prefix in self.prefixes])
        if name.endswith("_box"):
            return to_corners(values.mean(0)).clamp(0, 1)
        if name == "predicate_class" and self.labels.multi_label:
            return values.sigmoid().mean(0)
        return values.softmax(-1)[..., :-1].mean(0)

    def _of_queries(self, outputs: Outputs, picture: int) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (2 M, 4) and class probabilities (2 M, things), subjects first; and predicates."""
        objects = self._read(outputs, "object_class", picture)
        if self.fixed_subject is None:
            subjects = self._read(outputs, "subject_class", picture)
        else:
            fixed = torch.arange(self.labels.things, device=objects.device) == self.fixed_subject
            subjects = fixed.float().expand_as(objects)
        boxes = [self._read(outputs, name, picture) for name in ("subject_box", "object_box")]
        predicates = self._read(outputs, "predicate_class", picture)
        return torch.cat(boxes), torch.cat([subjects, objects]), predicates

    def _candidates(
        self, boxes: Tensor, chances: Tensor, pairs: Tensor, predicates: Tensor
    ) -> Candidates:
        scores, classes = chances.topk(min(self.classes_per_box, self.labels.things))
        return Candidates(boxes, classes, scores, pairs, predicates)


class SharedBoxReadout(Readout):
    """For a two-stage model: an entity has one box and one class distribution in all its pairs.

    They are the means of what its queries make of it, weighted by those queries' scores.
    """

    def __call__(self, outputs: Outputs, picture: int) -> Candidates:
        boxes, chances, predicates = self._of_queries(outputs, picture)
        pairs, entities = outputs["pair_indices"][picture], outputs["selected_boxes"].shape[1]
        is_of = F.one_hot(pairs.T.flatten(), entities).T
        weights = is_of * (predicates.amax(-1).repeat(2) + 1e-12)
        weights = weights / weights.sum(1, keepdim=True).clamp(min=1e-20)
        with torch.autocast(boxes.device.type, enabled=False):
            boxes, chances = (weights @ boxes).clamp(0, 1), (weights @ chances).clamp(0, 1)
        if self.fixed_subject is not None:
            predicates = predicates * (chances.argmax(-1)[pairs[:, :1]] == self.fixed_subject)
        return self._candidates(boxes, chances, pairs, predicates)


class DetectionReadout(Readout):
    """For a model whose queries leave its detector's boxes and classes as they are."""

    def __call__(self, outputs: Outputs, picture: int) -> Candidates:
        boxes = to_corners(outputs["selected_boxes"][picture]).clamp(0, 1)
        classes = outputs["selected_classes"][picture, :, None]
        scores = outputs["selected_scores"][picture, :, None]
        predicates = self._read(outputs, "predicate_class", picture)
        return Candidates(boxes, classes, scores, outputs["pair_indices"][picture], predicates)

    def of_detector(self, outputs: Outputs, picture: int) -> DetectorOutput:
        boxes, classes, scores, pairs, _ = self(outputs, picture)
        is_class = classes == torch.arange(self.labels.things, device=boxes.device)
        return DetectorOutput(boxes, is_class * scores, pairs)
