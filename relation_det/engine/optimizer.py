"""AdamW with DETR's learning rates and gradient clipping."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.solver import get_default_optimizer_params
from torch import Tensor, nn

from relation_det.engine.muon import muon_step, suits_muon
from relation_det.weights.checkpoint import Checkpoint

# Where deformable attention samples. Deformable DETR trains these ten times more slowly.
_SAMPLING = (".offsets.", ".reference.")
_CASCADE = "network.detector."


class ClippedAdamW(torch.optim.AdamW):
    """A step first limits the norm of the whole model's gradient, or each of its values.

    Groups marked `muon` are updated by Muon.
    """

    def __init__(
        self,
        params: Any,
        max_norm: float = math.inf,
        norm_type: float = 2.0,
        max_value: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(params, fused=True, **options)
        self.max_norm, self.norm_type, self.max_value = max_norm, norm_type, max_value
        self._step_supports_amp_scaling = False  # or a GradScaler leaves the gradients scaled
        self.norm: Tensor = self.parameters[0].new_zeros(())  # of the last step, before clipping

    @property
    def parameters(self) -> list[Tensor]:
        return [one for group in self.param_groups for one in group["params"]]

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        parameters = self.parameters
        self.norm = nn.utils.clip_grad_norm_(
            parameters, self.max_norm, self.norm_type, foreach=True
        )
        if self.max_value is not None:
            nn.utils.clip_grad_value_(parameters, self.max_value, foreach=True)
        for group in self.param_groups:
            if group.get("muon"):
                muon_step(group, self.state)
        super().step()
        return loss


def _rate_factor(cfg: CfgNode, name: str) -> float:
    keys = cfg.MODEL.RELATION.TRAIN
    if name.startswith("backbone."):
        return keys.BACKBONE_LR_FACTOR
    if ".prior." in name and cfg.MODEL.RELATION.SEEDING.PRETRAINED_PRIOR:
        return keys.PRIOR_LR_FACTOR
    return keys.SAMPLING_LR_FACTOR if any(part in name for part in _SAMPLING) else 1.0


def build_adamw(cfg: CfgNode, model: nn.Module) -> ClippedAdamW:
    solver, clipping = cfg.SOLVER, cfg.SOLVER.CLIP_GRADIENTS
    decays = solver.WEIGHT_DECAY, solver.WEIGHT_DECAY_NORM
    biases = solver.BIAS_LR_FACTOR, solver.WEIGHT_DECAY_BIAS
    stock = get_default_optimizer_params(model, solver.BASE_LR, *decays, *biases)
    group_of = {parameter: group for group in stock for parameter in group["params"]}
    groups, muon_factor = defaultdict(list), cfg.MODEL.RELATION.TRAIN.MUON_LR_FACTOR
    for name, parameter in model.named_parameters():
        if group := group_of.get(parameter):
            muon = bool(muon_factor) and name.startswith(_CASCADE) and suits_muon(parameter)
            factor = muon_factor if muon else _rate_factor(cfg, name)
            groups[group["lr"] * factor, group["weight_decay"], muon].append(parameter)
    # The main group comes first, because Detectron2 logs the rate of the largest or first.
    ordered = sorted(groups.items(), key=lambda group: group[0][0] != solver.BASE_LR)
    limit = "max_value" if clipping.CLIP_TYPE == "value" else "max_norm"
    return ClippedAdamW(
        [
            {"params": params, "lr": lr, "weight_decay": decay, "muon": muon}
            for (lr, decay, muon), params in ordered
        ],
        **({limit: clipping.CLIP_VALUE} if clipping.ENABLED else {}),
        norm_type=clipping.NORM_TYPE,
        betas=(solver.MOMENTUM, 0.999),
    )


def parameter_names(optimizer: ClippedAdamW, model: nn.Module) -> list[str]:
    """In the order by which the optimiser's state counts them."""
    name_of: dict[Tensor, str] = {parameter: name for name, parameter in model.named_parameters()}
    return [name_of[parameter] for parameter in optimizer.parameters]


def restore_optimizer(
    optimizer: ClippedAdamW, checkpoint: Checkpoint, before: CfgNode, model: nn.Module
) -> None:
    """Rates and decay stay those of the config, so that a user can change them and resume."""
    names, stored = parameter_names(optimizer, model), checkpoint.training["optimizer"]["state"]
    order = checkpoint.training.get("parameters") or _order_in_format_1(checkpoint, before, names)
    by_name = {order[at]: state for at, state in stored.items()}
    state = {at: by_name[name] for at, name in enumerate(names) if name in by_name}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _order_in_format_1(checkpoint: Checkpoint, before: CfgNode, names: list[str]) -> list[str]:
    """That of the weights, grouped by their factor of the rate, with the main group first."""
    groups: dict[float, list[str]] = defaultdict(list, {1.0: []})
    for name in filter(set(names).__contains__, checkpoint.weights):
        groups[_rate_factor(before, name)].append(name)
    return [name for group in groups.values() for name in group]
