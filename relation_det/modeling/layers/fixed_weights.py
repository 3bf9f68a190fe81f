"""Weights that do not learn are cast, folded and packed once, not at each call."""

from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

# Not on the layers, because packed weights can be neither copied nor pickled.
_KEPT: WeakKeyDictionary[nn.Module, dict[str, tuple[list, Any]]] = WeakKeyDictionary()


def is_traced() -> bool:
    """A compiler or exporter has to see plain operations, which hold for any size and weights."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def _tensors(layer: nn.Module) -> list[Tensor]:
    """Its weights and its norm's. `parameters()` would take as long as a small layer does."""
    of_norm = [one._buffers for one in layer._modules.values() if one]
    parts: list[Any] = [layer._parameters, *of_norm]
    return [one for part in parts for one in part.values() if one is not None]


def is_fixed(layer: nn.Module, *inputs: Tensor | None) -> bool:
    """Whether this call needs no gradient, and may use what was kept of the layer's weights."""
    if is_traced():
        return False
    # Neither a fused optimiser nor inference mode counts the changes to a tensor.
    if any(one.requires_grad or one.is_inference() for one in _tensors(layer)):
        _KEPT.pop(layer, None)
        return False
    return not any(one is not None and one.requires_grad for one in inputs)


def kept[T](layer: nn.Module, name: str, make: Callable[[], T], *settings: object) -> T:
    """What `make` last gave, until the settings change, or the weights are moved or replaced."""
    state = [*settings, *((one.data_ptr(), one._version) for one in _tensors(layer))]
    made = _KEPT.setdefault(layer, {})
    if name not in made or made[name][0] != state:
        made[name] = state, make()
    return made[name][1]


def product_type(values: Tensor) -> torch.dtype:
    """The type in which a matrix product or convolution of `values` would run here."""
    device = values.device.type
    casts = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if casts else values.dtype


@cache
def onednn_runs(device: torch.device, dtype: torch.dtype) -> bool:
    """oneDNN can keep weights in its own layout, and apply an activation as it writes."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()):
        return False
    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 or (dtype == torch.bfloat16 and has_bfloat16)
