"""AdamW with DETR's learning rates, and the schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import nn

from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.utils.names import predicates_by_name
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.sources import stored_vocabulary

NEW_PREDICATE_EPOCHS = 25  # more only learns a small dataset by heart

# Where deformable attention samples. Deformable DETR trains these ten times more slowly.
_SAMPLING = (".offsets.", ".reference.")


def parameter_groups(
    cfg: CfgNode, parameters: Iterable[tuple[str, nn.Parameter]]
) -> dict[float, list[nn.Parameter]]:
    """By their factor of the learning rate."""
    keys = cfg.MODEL.RELATION.TRAIN

    def factor(name: str) -> float:
        if name.startswith("backbone."):
            return keys.BACKBONE_LR_FACTOR
        return keys.SAMPLING_LR_FACTOR if any(part in name for part in _SAMPLING) else 1.0

    groups = defaultdict(list)
    for name, parameter in parameters:
        if parameter.requires_grad:
            groups[factor(name)].append(parameter)
    # The main group comes first, because Detectron2 logs the rate of the largest or first.
    return dict(sorted(groups.items(), key=lambda group: group[0] != 1))


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    groups = parameter_groups(cfg, model.named_parameters()).items()
    return torch.optim.AdamW(
        [{"params": params, "lr": cfg.SOLVER.BASE_LR * factor} for factor, params in groups],
        weight_decay=cfg.SOLVER.WEIGHT_DECAY,
        fused=True,
    )


def restore_optimizer(
    optimizer: torch.optim.Optimizer, checkpoint: Checkpoint, before: CfgNode, model: nn.Module
) -> None:
    """Rates and decay stay those of the config, so that a user can change them and resume.

    The stored state counts parameters in the checkpoint's order, in the groups of `before`.
    """
    own, stored = dict(model.named_parameters()), checkpoint.training["optimizer"]
    groups = parameter_groups(before, [(n, own[n]) for n in checkpoint.weights if n in own])
    old_place = {parameter: at for at, parameter in enumerate(chain(*groups.values()))}
    now = chain(*(group["params"] for group in optimizer.param_groups))
    state = {
        at: stored["state"][old_place[p]]
        for at, p in enumerate(now)
        if old_place[p] in stored["state"]
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def steps_for_new_predicates(
    cfg: CfgNode, vocabulary: Vocabulary, pictures: int, resumed: Checkpoint | None
) -> int:
    """A given-box model needs long for a new predicate, but overfits on those that it knows."""
    keys = cfg.MODEL.RELATION.GIVEN_BOXES
    if not keys.ENABLED:
        return 0
    most = NEW_PREDICATE_EPOCHS * pictures // cfg.SOLVER.IMS_PER_BATCH
    steps = min(keys.NEW_PREDICATE_STEPS, most)
    if resumed:  # whose first weights may be gone
        is_new = resumed.config["SOLVER"]["MAX_ITER"] >= steps
    else:
        start = stored_vocabulary(cfg.MODEL.WEIGHTS)
        used = sorted({vocabulary.predicate_classes[row[1]] for row in vocabulary.triplet_counts})
        is_new = not start or None in predicates_by_name(used, start.predicate_classes)
    return steps if is_new else 0


def settle_schedule(cfg: CfgNode, pictures: int, least_steps: int = 0) -> None:
    """Turn a schedule in epochs into steps, and drop what lies beyond its end."""
    solver, epochs = cfg.SOLVER, cfg.MODEL.RELATION.TRAIN.EPOCHS
    if comm.get_world_size() > solver.IMS_PER_BATCH:
        raise InputError(
            f"SOLVER.IMS_PER_BATCH must be at least {comm.get_world_size()}, one a process."
        )
    if not solver.MAX_ITER:
        if epochs <= 0:
            raise InputError(
                "the schedule is empty. Set SOLVER.MAX_ITER or MODEL.RELATION.TRAIN.EPOCHS."
            )
        keys, steps_per_epoch = cfg.MODEL.RELATION.TRAIN, pictures / solver.IMS_PER_BATCH
        solver.MAX_ITER = max(math.ceil(epochs * steps_per_epoch), keys.LEAST_STEPS, least_steps)
        drops = [math.ceil(epoch * steps_per_epoch) for epoch in keys.LR_DROP_EPOCHS]
        solver.STEPS = drops or solver.STEPS
    # A drop at or after the end does nothing, and fvcore's scheduler fails on it.
    solver.STEPS = tuple(sorted({step for step in solver.STEPS if 0 < step < solver.MAX_ITER}))
