"""Frozen batch norm, folded into the convolution before it."""

import torch
import torch.nn.functional as F
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from torch import Tensor, nn


class FoldedConv2d(Conv2d):
    """Scales its weights, which are far fewer than its outputs. Its state dict is unchanged."""

    _kept_for: list[tuple[int, int]] | None = None

    def forward(self, features: Tensor) -> Tensor:
        learning = self.weight.requires_grad or torch.is_grad_enabled()
        untracked = torch.compiler.is_compiling() or self.weight.is_inference()  # no versions
        weight, bias = self._fold() if learning or untracked else self._fold_once()
        stride = self.stride
        if self.training and self.kernel_size == (1, 1) and self.padding == (0, 0):
            # The backward pass of a strided convolution is several times slower on a CPU.
            features, stride = features[..., :: stride[0], :: stride[1]], (1, 1)
        return F.conv2d(features, weight, bias, stride, self.padding, self.dilation, self.groups)

    def _fold(self) -> tuple[Tensor, Tensor]:
        norm = self.norm
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        return self.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale

    def _fold_once(self) -> tuple[Tensor, Tensor]:
        """Until the weights are moved or others are loaded."""
        state = [(one.data_ptr(), one._version) for one in (self.weight, *self.norm.buffers())]
        if state != self._kept_for:
            weight, bias = self._fold()
            self._kept = weight.contiguous(memory_format=torch.channels_last), bias
            self._kept_for = state
        return self._kept


def fold_frozen_norms(backbone: nn.Module) -> None:
    for layer in backbone.modules():
        plain = type(layer) is Conv2d and layer.bias is None and layer.activation is None
        if plain and isinstance(layer.norm, FrozenBatchNorm2d):
            layer.__class__ = FoldedConv2d
