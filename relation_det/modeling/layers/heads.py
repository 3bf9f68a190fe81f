"""Class and box heads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from relation_det.modeling.layers.transformer import mlp

Outputs = dict[str, Tensor]
"""Name -> (L, B, M, .) for L decoder layers. `*_class` holds logits; `*_box` (cx, cy, w, h)."""

# Where heads start: nearly every label is false, and nearly every token background.
RARE_LOGIT, BACKGROUND_LOGIT = math.log(0.01 / 0.99), 4.0


@dataclass(frozen=True)
class LabelSpace:
    """What the class heads tell apart. A softmax head has one more output, for "nothing"."""

    things: int
    predicates: int
    multi_label: bool
    fixed_subject: bool = False

    def logits(self, name: str) -> int:
        if name != "predicate_class":
            return self.things + 1
        return self.predicates if self.multi_label else self.predicates + 1


class Heads(nn.ModuleDict):
    """The named heads on one embedding: linear for classes, three layers for boxes.

    A head adds to the prior of its name, where the queries bring one. Those named in `residual`
    start at zero, so that training starts from that prior.
    """

    def __init__(
        self, names: list[str], width: int, labels: LabelSpace, residual: frozenset[str]
    ) -> None:
        super().__init__()
        self.residual = residual
        for name in names:
            if name == "subject_class" and labels.fixed_subject:
                continue
            is_box = name.endswith("_box")
            head = mlp(width, width, width, 4) if is_box else mlp(width, labels.logits(name))
            last = cast(nn.Linear, head[-1])
            if name in residual:
                for parameter in last.parameters():
                    nn.init.zeros_(parameter)
            elif (
                name == "predicate_class" and labels.multi_label and "object_class" not in residual
            ):
                nn.init.constant_(last.bias, RARE_LOGIT)
            elif name == "entity_class":
                last.bias.data[-1] = BACKGROUND_LOGIT
            self[name] = head

    def forward(self, embedding: Tensor, priors: Mapping[str, Tensor]) -> Outputs:
        """From embeddings (L, B, M, D) and priors (B, M, .) in logits. Always in float32."""
        outputs = {}
        with torch.autocast(embedding.device.type, enabled=False):
            for name, head in self.items():
                logits = head(embedding.float())
                if name in priors:
                    logits = logits + priors[name]
                outputs[name] = logits.sigmoid() if name.endswith("_box") else logits
        return outputs
