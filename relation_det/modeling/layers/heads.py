"""Class and box heads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.layers.transformer import mlp

Outputs = dict[str, Tensor]
"""Name -> (L, B, M, .) for L decoder layers. `*_class` holds logits; `*_box` (cx, cy, w, h)."""

# Where heads start: nearly every label is false, and nearly every token background.
RARE_LOGIT, BACKGROUND_LOGIT = math.log(0.01 / 0.99), 4.0
NAME_SIZE = 384
# Adam moves each of a row's many inputs alike, which would be too fast at full size.
NAME_GAIN = 0.25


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
        self, names: list[str], d_model: int, labels: LabelSpace, residual: frozenset[str]
    ) -> None:
        super().__init__()
        self.residual = residual
        for name in names:
            if name == "subject_class" and labels.fixed_subject:
                continue
            is_box = name.endswith("_box")
            head = (
                mlp(d_model, d_model, d_model, 4) if is_box else mlp(d_model, labels.logits(name))
            )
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


class NamedClassifier(nn.Module):
    """A linear layer whose rows follow from text embeddings of the classes' names, plus what each
    class learns for itself. So a class with few examples, or none, starts near its like."""

    names: Tensor

    def __init__(self, d_model: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("names", torch.zeros(classes, NAME_SIZE))
        self.from_name = nn.Linear(NAME_SIZE, d_model + 1, bias=False)
        self.weight = nn.Parameter(torch.zeros(classes, d_model))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, embedding: Tensor) -> Tensor:
        rows = self.from_name(self.names) * NAME_GAIN
        return F.linear(embedding, self.weight + rows[:, :-1], self.bias + rows[:, -1])


class NamedHeads(Heads):
    """Of the given heads, only the predicate's, and that by name."""

    def __init__(self, names: list[str], d_model: int, labels: LabelSpace) -> None:
        super().__init__([], d_model, labels, frozenset())
        if "predicate_class" in names:
            self["predicate_class"] = NamedClassifier(d_model, labels.predicates)
