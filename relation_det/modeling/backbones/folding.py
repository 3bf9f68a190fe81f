"""Detectron2's ResNet with each frozen batch norm, ReLU and shortcut folded into a convolution."""

import torch
import torch.nn.functional as F
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from detectron2.modeling.backbone.resnet import BasicStem, BottleneckBlock
from torch import Tensor, nn

from relation_det.modeling.backbones import winograd
from relation_det.modeling.backbones.patches import convolve_with_stride_2
from relation_det.modeling.layers.fixed_weights import (
    is_fixed,
    is_traced,
    kept,
    onednn_runs,
    product_type,
)


class FoldedConv2d(Conv2d):
    """Scales its weights, which are far fewer than its outputs. Its state dict is unchanged."""

    def forward(self, features: Tensor, relu: bool = False, plus: Tensor | None = None) -> Tensor:
        """norm(convolution(features)) + plus, and then a ReLU."""
        dtype, fixed = product_type(features), is_fixed(self, features, plus)
        stride = self.stride if self._is_plain_3x3_on_a_cpu(features, dtype) else None
        if stride == (1, 1) and winograd.pays_off(features, learning=not fixed):
            filters = kept(self, "winograd", self._filters) if fixed else self._filters()
            result = winograd.convolve(features, *filters)
        elif stride == (2, 2) and features.requires_grad:
            result = convolve_with_stride_2(features, *self._fold())
        elif fixed and onednn_runs(features.device, dtype):
            return self._in_onednn(features.to(dtype), relu, plus)
        else:
            result = self._convolve(features, *(self._fold_once(dtype) if fixed else self._fold()))
        result = result if plus is None else result.add_(plus)
        return result.relu_() if relu else result

    def _fold(self) -> tuple[Tensor, Tensor]:
        norm = self.norm
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        return self.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale

    def _fold_once(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        def fold() -> tuple[Tensor, Tensor]:
            weight, bias = self._fold()
            return weight.to(dtype, memory_format=torch.channels_last), bias.to(dtype)

        return kept(self, "folded", fold, dtype)

    def _convolve(self, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        stride = self.stride
        if self.training and self.kernel_size == (1, 1) and self.padding == (0, 0):
            # The backward pass of a strided convolution is several times slower on a CPU.
            features, stride = features[..., :: stride[0], :: stride[1]], (1, 1)
        return F.conv2d(features, weight, bias, stride, self.padding, self.dilation, self.groups)

    def _is_plain_3x3_on_a_cpu(self, features: Tensor, dtype: torch.dtype) -> bool:
        """In float32, whose products are slow enough to repay moving the patches."""
        is_plain = self.padding == self.dilation == (1, 1) and self.groups == 1
        in_float32 = features.is_cpu and dtype == torch.float32
        return self.kernel_size == (3, 3) and is_plain and in_float32 and not is_traced()

    def _filters(self) -> tuple[Tensor, Tensor]:
        weight, bias = self._fold()
        return winograd.transform_filters(weight), bias

    def _in_onednn(self, features: Tensor, relu: bool, plus: Tensor | None) -> Tensor:
        ops, geometry = torch.ops.mkldnn, (self.padding, self.stride, self.dilation, self.groups)
        features = features.contiguous(memory_format=torch.channels_last)

        def pack() -> tuple[Tensor, Tensor]:
            weight, bias = self._fold_once(features.dtype)
            return ops._reorder_convolution_weight(weight, *geometry, features.shape), bias

        # The layout follows the picture's size. Converting one to another takes far longer.
        weights = kept(self, "packed", pack, features.dtype, features.shape)
        activation = "relu" if relu else "none", (), ""
        if plus is None:
            return ops._convolution_pointwise(features, *weights, *geometry, *activation)
        return ops._convolution_pointwise.binary(
            features, plus.to(features.dtype), *weights, *geometry, "add", None, *activation
        )


class FoldedStem(BasicStem):
    def forward(self, pixels: Tensor) -> Tensor:
        return F.max_pool2d(self.conv1(pixels, relu=True), kernel_size=3, stride=2, padding=1)


class FoldedBottleneck(BottleneckBlock):
    def forward(self, features: Tensor) -> Tensor:
        shortcut = features if self.shortcut is None else self.shortcut(features)
        inner = self.conv2(self.conv1(features, relu=True), relu=True)
        return self.conv3(inner, relu=True, plus=shortcut)


_FOLDED_BLOCKS: dict[type, type[nn.Module]] = {
    BasicStem: FoldedStem,
    BottleneckBlock: FoldedBottleneck,
}


def fold_frozen_norms(backbone: nn.Module) -> None:
    for layer in backbone.modules():
        plain = type(layer) is Conv2d and layer.bias is None and layer.activation is None
        if plain and isinstance(layer.norm, FrozenBatchNorm2d):
            layer.__class__ = FoldedConv2d
    for block in backbone.modules():
        folded = all(isinstance(layer, FoldedConv2d) for layer in block.children())
        if folded and type(block) in _FOLDED_BLOCKS:
            block.__class__ = _FOLDED_BLOCKS[type(block)]
