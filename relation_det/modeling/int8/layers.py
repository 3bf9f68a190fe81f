"""Layers that run in oneDNN's int8 kernels. They keep their float weights and state dicts."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from detectron2.modeling.backbone.resnet import ResNet
from torch import Tensor

from relation_det.modeling.backbones.folding import FoldedConv2d
from relation_det.modeling.layers.fixed_weights import kept
from relation_det.modeling.layers.linear import Linear
from relation_det.utils.int8 import Grid, round_weights


def _rounder(per_step: Tensor, zero: int) -> Callable[[Tensor], Tensor]:
    """From floats (..., C) to bytes. Whole rows of constants broadcast faster than a number."""
    start = torch.full_like(per_step, zero + 0.5)
    # By way of 16 bits is twice as fast.
    return lambda values: start.addcmul(values, per_step).clamp_(0, 255).short().byte()


def _whole_weights(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With the step and the zero of each output channel."""
    whole, steps = map(torch.from_numpy, round_weights(weight.detach().numpy()))
    return whole, steps, torch.zeros(len(steps), dtype=torch.long)


class Int8Linear(Linear):
    """Its input is divided by `smoothing`, for each channel, and then rounded to `grid`."""

    smoothing: Tensor
    grid: Grid
    # The smoothing and grid of the only layer that reads this one's ReLU, which then gets bytes.
    of_reader: tuple[Tensor, Grid] | None = None

    def forward(self, values: Tensor) -> Tensor:
        to_bytes, weights = kept(self, "int8", self._pack)
        if values.dtype != torch.uint8:
            values = to_bytes(values)
        output = (1.0, 0, torch.float32) if self.of_reader is None else (*self.of_reader[1], None)
        activation = self.activation, (), "none" if self.activation == "gelu" else ""
        return torch.ops.onednn.qlinear_pointwise(
            values.contiguous(), *self.grid, *weights, *output, *activation
        )

    def _pack(self) -> tuple[Callable[[Tensor], Tensor], tuple[Tensor, ...]]:
        weight, bias = self.weight * self.smoothing, self.bias.detach()
        if self.of_reader is not None:
            weight, bias = weight / self.of_reader[0][:, None], bias / self.of_reader[0]
        whole, steps, zeros = _whole_weights(weight)
        packed = torch.ops.onednn.qlinear_prepack(whole, None)
        to_bytes = _rounder(1 / (self.smoothing * self.grid.step), self.grid.zero)
        return to_bytes, (packed, steps, zeros, bias)


class Bytes(NamedTuple):
    values: Tensor
    grid: Grid


class Int8Conv2d(FoldedConv2d):
    """From `Bytes` to `Bytes` on its `grid`. The result takes the place of `plus`."""

    grid: Grid

    def forward(  # type: ignore[override]
        self, features: Bytes, relu: bool = False, plus: Bytes | None = None
    ) -> Bytes:
        ops, geometry = torch.ops.onednn, (self.stride, self.padding, self.dilation, self.groups)
        values, grid = features

        def quantize() -> tuple[Tensor, ...]:
            weight, bias = self._fold()
            return *_whole_weights(weight), bias

        whole, steps, zeros, bias = kept(self, "int8", quantize)

        def pack() -> Tensor:
            return ops.qconv_prepack(whole, steps, *grid, *geometry, values.shape)

        # The first picture's layout suits the others, and packing anew is slow.
        inputs = values, *grid, kept(self, "packed", pack), steps, zeros
        settings, activation = (*geometry, *self.grid, None), ("relu" if relu else "none", (), "")
        if plus is None:
            return Bytes(ops.qconv_pointwise(*inputs, bias, *settings, *activation), self.grid)
        added = *plus.grid, "sum", 1.0
        result = ops.qconv2d_pointwise.binary(
            *inputs, plus.values, bias, *settings, *added, *activation
        )
        return Bytes(result, self.grid)


class Int8ResNet(ResNet):
    """The stem, which reads only three channels, gains nothing from int8."""

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        outputs, grid = {"stem": self.stem(pixels)}, self.stem.conv1.grid
        cells = outputs["stem"].permute(0, 2, 3, 1)
        to_bytes = _rounder(torch.full(cells.shape[-1:], 1 / grid.step), grid.zero)
        features = Bytes(to_bytes(cells).permute(0, 3, 1, 2), grid)
        for name, stage in zip(self.stage_names, self.stages, strict=True):
            features = stage(features)
            if name in self._out_features:  # after a ReLU, the grid's zero is 0
                outputs[name] = features.values.float().mul_(features.grid.step)
        return {name: outputs[name] for name in self._out_features}
