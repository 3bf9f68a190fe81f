"""All that a model is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.losses.criterion import relatedness_loss, set_losses
from relation_det.modeling.losses.targets import Sample, TargetBuilder, Totals
from relation_det.modeling.losses.terms import Term


@dataclass(frozen=True)
class Objective:
    """The set loss of the pairs. With seeded queries, also the entities' and relatedness."""

    targets: TargetBuilder
    pair_terms: Sequence[Term]
    entity_terms: Sequence[Term] = ()
    entity_weight: float = 1.0

    def __call__(
        self, outputs: Outputs, samples: Sequence[Sample], totals: Totals | None = None
    ) -> dict[str, Tensor]:
        totals = totals or self.targets.totals(samples)
        pairs, entities = self.targets(samples, next(iter(outputs.values())).device)
        losses = set_losses(self.pair_terms, outputs, pairs, totals)
        if self.entity_terms:
            of_entities = totals._replace(targets=totals.entities)
            parts = set_losses(self.entity_terms, outputs, entities, of_entities)
            losses["entity_class"] = self.entity_weight * parts["entity_class"]
            losses["entity_box"] = self.entity_weight * (parts["l1"] + parts["giou"])
            losses["related"] = relatedness_loss(outputs, pairs, totals)
        return {f"loss_{name.removesuffix('_class')}": loss for name, loss in losses.items()}
