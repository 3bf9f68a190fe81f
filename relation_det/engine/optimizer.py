"""AdamW with DETR's learning rates."""

from collections import defaultdict

import torch
from detectron2.config import CfgNode
from torch import nn

# Where deformable attention samples. Deformable DETR trains these ten times more slowly.
_SAMPLING = (".offsets.", ".reference.")


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    keys = cfg.MODEL.RELATION.TRAIN

    def factor(name: str) -> float:
        if name.startswith("backbone."):
            return keys.BACKBONE_LR_FACTOR
        return keys.SAMPLING_LR_FACTOR if any(part in name for part in _SAMPLING) else 1.0

    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups[factor(name)].append(parameter)
    # The main group comes first, because Detectron2 logs the rate of the largest or first.
    ordered = sorted(groups.items(), key=lambda group: group[0] != 1)
    return torch.optim.AdamW(
        [{"params": params, "lr": cfg.SOLVER.BASE_LR * factor} for factor, params in ordered],
        weight_decay=cfg.SOLVER.WEIGHT_DECAY,
        fused=True,
    )
