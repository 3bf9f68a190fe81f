"""Dropout on a residual branch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.layers.fixed_weights import is_traced

MANY = 2**15  # values, below which one operation is faster than three


def add_dropped(skip: Tensor, branch: Tensor, share: float) -> Tensor:
    """skip + dropout(branch, share)"""
    if share == 0:
        return skip + branch
    if is_traced() or not branch.is_cpu or branch.numel() < MANY or share == 1:
        return skip + F.dropout(branch, share)
    # A CPU draws random numbers one at a time, so each is cut into four.
    words = torch.empty(-(-branch.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: branch.numel()].view(branch.shape)
    keep = torch.ge(draws, int(share * 2**16) - 2**15, out=torch.empty_like(branch))
    return skip.addcmul(branch, keep, value=1 / (1 - share))
