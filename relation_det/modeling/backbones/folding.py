"""Frozen batch norm, folded into the convolution before it."""

import torch.nn.functional as F
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from torch import Tensor, nn


class FoldedConv2d(Conv2d):
    """Scales its weights, which are far fewer than its outputs. Its state dict is unchanged."""

    def forward(self, features: Tensor) -> Tensor:
        norm = self.norm
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = (
            self.weight * scale[:, None, None, None],
            norm.bias - norm.running_mean * scale,
        )
        stride = self.stride
        if self.training and self.kernel_size == (1, 1) and self.padding == (0, 0):
            # The backward pass of a strided convolution is several times slower on a CPU.
            features, stride = features[..., :: stride[0], :: stride[1]], (1, 1)
        return F.conv2d(features, weight, bias, stride, self.padding, self.dilation, self.groups)


def fold_frozen_norms(backbone: nn.Module) -> None:
    for layer in backbone.modules():
        plain = type(layer) is Conv2d and layer.bias is None and layer.activation is None
        if plain and isinstance(layer.norm, FrozenBatchNorm2d):
            layer.__class__ = FoldedConv2d
