"""Muon (Jordan et al., 2024): momentum, with each matrix's step made nearly orthogonal.

PyTorch's own works in bfloat16, which a CPU without it emulates fifty times more slowly.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

MOMENTUM, ITERATIONS = 0.9, 4
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
ADAMS_STEP = 0.2  # its usual root mean square, so that one rate suits both
LEAST_SIDE = 16


def suits_muon(weight: Tensor) -> bool:
    """Not biases, narrow output layers or depthwise convolutions."""
    is_matrix = weight.ndim > 1 and weight.shape[1] > 1
    return is_matrix and min(len(weight), weight[0].numel()) >= LEAST_SIDE


def _orthogonalized(matrices: Tensor) -> Tensor:
    """(N, rows, columns), with no more rows than columns."""
    first, second, third = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=second, alpha=third)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=first)
    return matrices


@torch.no_grad()
def muon_step(group: Mapping[str, Any], state: Mapping[Tensor, dict[str, Tensor]]) -> None:
    """Updates an optimiser's `group`, and clears its gradients."""
    by_shape = defaultdict(list)
    for weight in group["params"]:
        if weight.grad is None:
            continue
        if not state[weight]:  # AdamW loads no state that lacks a step count
            state[weight].update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        momentum = state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
        ahead, weight.grad = weight.grad.lerp(momentum, MOMENTUM).flatten(1), None
        is_tall = len(ahead) > ahead.shape[1]
        by_shape[ahead.shape, is_tall].append((weight, ahead.T if is_tall else ahead))
    for (shape, is_tall), pairs in by_shape.items():
        weights, directions = zip(*pairs, strict=True)
        steps = _orthogonalized(torch.stack(directions))
        rate = group["lr"] * ADAMS_STEP * max(shape) ** 0.5
        for weight, step in zip(weights, steps.mT if is_tall else steps, strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(step.reshape(weight.shape), alpha=rate)
