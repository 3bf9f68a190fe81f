"""A cascade detector, and then a model for given boxes that relates what it finds."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.boxes import jittered
from relation_det.modeling.cascade.detector import CascadeDetector, best_entities, final_guesses
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.layers.tokens import DetrOutput, FrozenOutput, ImageFeatures
from relation_det.modeling.meta_arch.two_stage import TwoStage
from relation_det.modeling.networks.entities import GivenBoxes
from relation_det.modeling.networks.trust import Trust

JITTER = 0.05  # of the true boxes, so that they are as rough as the detector's


class DetectorFirst(TwoStage):
    """The two parts learn apart, the second on the true boxes.

    Where it detects, the outputs add `selected_classes` and `selected_scores`, both (B, N).
    """

    def __init__(
        self, detector: CascadeDetector, entity_count: int, trust: Trust, *parts: Any
    ) -> None:
        super().__init__(*parts)
        self.detector, self.entity_count, self.needs_boxes = detector, entity_count, False
        self.trust = trust

    def forward(
        self, image: ImageFeatures, state: Tensor | None = None, given: GivenBoxes | None = None
    ) -> Outputs:
        if given is None:
            return self._detect_and_relate(image, state)
        if not self.training:
            return super().forward(image, state, given)
        rough = given._replace(boxes=jittered(given.boxes, JITTER))
        return super().forward(image, state, rough) | self.detector(_stacked(image.frozen), given)

    def weight_of_correction(self) -> Tensor | float:
        return 1.0 if self.training else self.trust.weights().mean()

    def relate(
        self,
        image: ImageFeatures,
        state: Tensor | None,
        given: GivenBoxes | None,
        count: int,
        log_scores: Tensor | None = None,
    ) -> Outputs:
        outputs, held_out = super().relate(image, state, given, count, log_scores), image.held_out
        heads = [name for name in outputs if name.endswith("predicate_class")]
        outputs["prior_class"] = outputs["expected"].expand_as(outputs[heads[0]])
        for name in heads:
            outputs[name] = self.trust(outputs["expected"], outputs[name], held_out)
        if held_out is not None:
            related = outputs["related"]
            outputs["related"] = related.detach().where(held_out[:, None], related)
        return outputs

    def _detect_and_relate(self, image: ImageFeatures, state: Tensor | None) -> Outputs:
        # One by one, so that no picture's result depends on the size of another.
        found = [
            best_entities(final_guesses(self.detector(_stacked([one]))), self.entity_count)
            for one in image.frozen
        ]
        boxes, classes, scores = map(torch.cat, zip(*found, strict=True))
        names = self.entities.get_buffer("entity_class.names")[classes]
        given = GivenBoxes(boxes, classes, names, torch.ones_like(classes, dtype=torch.bool))
        outputs = self.relate(image, state, given, self.queries, scores.clamp(min=1e-12).log())
        return outputs | {"selected_classes": classes, "selected_scores": scores}


def _stacked(pictures: Sequence[FrozenOutput]) -> FrozenOutput:
    """As a batch. Boxes are fractions, so maps are stretched to the first one's size."""

    def stack(maps: Sequence[Any]) -> Tensor:
        first, *others = (one[None].float() for one in maps)
        size = first.shape[2:]
        alike = (
            one if one.shape[2:] == size else F.interpolate(one, size, mode="bilinear")
            for one in others
        )
        return torch.cat([one.permute(0, 2, 3, 1) for one in (first, *alike)]).permute(0, 3, 1, 2)

    features, detections, thumbnails, fine = zip(*pictures, strict=True)
    detr = DetrOutput(*map(torch.stack, zip(*detections, strict=True)))
    return FrozenOutput(stack(features), detr, stack(thumbnails), stack(fine))
