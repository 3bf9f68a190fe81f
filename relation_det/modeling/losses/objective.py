"""All that a model is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.losses.criterion import relatedness_loss, set_losses
from relation_det.modeling.losses.targets import Sample, TargetBuilder, Totals
from relation_det.modeling.losses.terms import Term


@dataclass(frozen=True)
class DetectorLoss:
    """A set loss on the entities, each of which is matched `repeats` times."""

    terms: Sequence[Term]
    repeats: int = 1


@dataclass(frozen=True)
class Objective:
    """The set loss of the pairs. With seeded queries, also the detectors' and relatedness."""

    targets: TargetBuilder
    pair_terms: Sequence[Term]
    detectors: dict[str, DetectorLoss] = field(default_factory=dict)

    def __call__(
        self, outputs: Outputs, samples: Sequence[Sample], totals: Totals | None = None
    ) -> dict[str, Tensor]:
        totals = totals or self.targets.totals(samples)
        pairs, entities = self.targets(samples, next(iter(outputs.values())).device)
        losses = set_losses(self.pair_terms, outputs, pairs, totals)
        for name, detector in self.detectors.items():
            own_totals = totals._replace(targets=totals.entities * detector.repeats)
            parts = set_losses(detector.terms, outputs, entities, own_totals, detector.repeats)
            losses[name], losses[f"{name}_box"] = parts["entity_class"], parts["l1"] + parts["giou"]
        if self.detectors:
            losses["related"] = relatedness_loss(outputs, pairs, totals)
        return {f"loss_{name.removesuffix('_class')}": loss for name, loss in losses.items()}
