"""AdamW with DETR's learning rates, and the schedule."""

import math
from collections import defaultdict

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import nn

from relation_det.metrics.errors import InputError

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


def settle_schedule(cfg: CfgNode, pictures: int) -> None:
    """Turn a schedule in epochs into steps."""
    solver, epochs = cfg.SOLVER, cfg.MODEL.RELATION.TRAIN.EPOCHS
    if comm.get_world_size() > solver.IMS_PER_BATCH:
        raise InputError(
            f"SOLVER.IMS_PER_BATCH must be at least {comm.get_world_size()}, one a process."
        )
    if solver.MAX_ITER:
        return
    if epochs <= 0:
        raise InputError(
            "the schedule is empty. Set SOLVER.MAX_ITER or MODEL.RELATION.TRAIN.EPOCHS."
        )
    steps_per_epoch = pictures / solver.IMS_PER_BATCH
    solver.MAX_ITER = max(math.ceil(epochs * steps_per_epoch), cfg.MODEL.RELATION.TRAIN.LEAST_STEPS)
    drops = cfg.MODEL.RELATION.TRAIN.LR_DROP_EPOCHS
    solver.STEPS = (
        tuple(sorted({math.ceil(epoch * steps_per_epoch) for epoch in drops})) or solver.STEPS
    )
