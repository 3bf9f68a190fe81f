"""A linear layer with its activation."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.layers.fixed_weights import is_fixed, kept, onednn_runs, product_type


class Linear(nn.Linear):
    """Under autocast, frozen weights are cast once, where autocast would cast them at each call."""

    def __init__(
        self, inputs: int, outputs: int, activation: Literal["none", "relu", "gelu"] = "none"
    ) -> None:
        super().__init__(inputs, outputs)
        self.activation = activation

    def forward(self, values: Tensor) -> Tensor:
        dtype = product_type(values)
        if not is_fixed(self, values) or dtype == self.weight.dtype:
            return self._plain(values, self.weight, self.bias)
        if onednn_runs(values.device, dtype):
            return self.in_onednn(values.to(dtype))
        cast = kept(self, "cast", lambda: (self.weight.to(dtype), self.bias.to(dtype)), dtype)
        return self._plain(values, *cast)

    def _plain(self, values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.activation == "relu" and weight.requires_grad:
            # On more than two axes the result is a view, and changing a view in place costs the
            # backward pass several copies.
            rows = F.linear(values.flatten(0, -2), weight, bias).relu_()
            return rows.unflatten(0, values.shape[:-1])
        # Of a transposed input PyTorch would make many small products.
        result = F.linear(values.contiguous(), weight, bias)
        if self.activation == "relu":
            return result.relu_()
        return F.gelu(result) if self.activation == "gelu" else result

    def in_onednn(self, values: Tensor) -> Tensor:
        """For fixed weights, in the type of `values`."""
        dtype, ops = values.dtype, torch.ops.mkldnn

        def pack() -> tuple[Tensor, Tensor]:
            return ops._reorder_linear_weight(self.weight.to(dtype)), self.bias.to(dtype)

        weight, bias = kept(self, "packed", pack, dtype)
        approximation = "none" if self.activation == "gelu" else ""
        return ops._linear_pointwise(values, weight, bias, self.activation, [], approximation)
