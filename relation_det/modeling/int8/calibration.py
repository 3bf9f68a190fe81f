"""Measuring the ranges of a model's activations, and switching its layers to int8 by them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, pairwise
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from detectron2.modeling.backbone.resnet import ResNet
from torch import Tensor, nn

from relation_det.modeling.backbones.dino import Dino
from relation_det.modeling.backbones.folding import FoldedBottleneck, FoldedConv2d, FoldedStem
from relation_det.modeling.int8.layers import Int8Conv2d, Int8Linear, Int8ResNet
from relation_det.modeling.layers.deformable import DeformableAttention
from relation_det.modeling.layers.fixed_weights import onednn_runs
from relation_det.modeling.layers.linear import Linear
from relation_det.modeling.layers.transformer import Residual
from relation_det.modeling.meta_arch.model import RelationModel
from relation_det.utils.errors import InputError
from relation_det.utils.int8 import Grid, grid_spanning, smoothing_for

KEY = "int8"  # in a model's `calibration`
_Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e30)]


class _Scales(msgspec.Struct, omit_defaults=True):
    """Of a convolution's output, or of a linear layer's input."""

    step: _Positive
    zero: Annotated[int, msgspec.Meta(ge=0, le=255)]
    smoothing: list[_Positive] = []


def _is_plain_resnet(part: Any) -> bool:
    if type(part) is not ResNet or part.num_classes is not None:
        return False
    kinds = set(map(type, chain(*part.stages)))
    return type(part.stem) is FoldedStem and kinds == {FoldedBottleneck}


def _layers(model: nn.Module) -> Iterator[tuple[str, Any]]:
    for path, part in model.named_modules():
        if isinstance(part, Residual | Dino) or _is_plain_resnet(part):
            for name, layer in part.named_modules(prefix=path):
                if type(layer) in (Linear, FoldedConv2d):
                    yield name, layer


@torch.no_grad()
def calibrate_int8(
    model: RelationModel, samples: Iterable[dict[str, Any]], prefix: str = ""
) -> None:
    """Adds to the `calibration` of a model on the CPU. Layers that do not run, or whose names do
    not start with `prefix`, stay in floats."""
    layers = {name: layer for name, layer in _layers(model) if name.startswith(prefix)}
    seen = defaultdict(list)

    def record(name: str, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if isinstance(layer, Linear):
            seen[name].append(torch.stack(inputs[0].flatten(0, -2).aminmax(dim=0)).numpy())
        else:
            seen[name].append(torch.stack([output.amin(), output.amax()]).numpy())

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(record, name)))
        for part in model.modules():
            if isinstance(part, DeformableAttention):
                hooks.enter_context(part.register_forward_pre_hook(_project_every_token))
        for sample in samples:
            model.run_network([sample])
    scales = {name: _scales(layers[name], *np.stack(ranges, 1)) for name, ranges in seen.items()}
    model.calibration = model.calibration | {KEY: msgspec.to_builtins(scales)}


def _project_every_token(attention: Any, inputs: tuple) -> None:
    """Few queries do without that, but on a smaller picture they are not few."""
    attention.value(inputs[1].features)


def _scales(layer: Any, lows: np.ndarray, highs: np.ndarray) -> _Scales:
    """From each photo's range. A ResNet bears clipping better than coarse steps, and a transformer
    does not."""
    if not isinstance(layer, Linear):
        return _Scales(*grid_spanning(lows.mean(), highs.mean()))
    low, high = lows.min(0), highs.max(0)
    exact = smoothing_for(low, high, [layer.weight.detach().numpy()])
    smoothing = [float(f"{one:.2g}") for one in exact]  # short in a checkpoint's header
    return _Scales(*grid_spanning(low / smoothing, high / smoothing), smoothing)


def runs_in_int8(model: RelationModel) -> bool:
    return KEY in model.calibration and onednn_runs(model.device, torch.float32)


def use_int8(model: RelationModel) -> None:
    """For good: the model can then only predict. Its state dict stays as it is."""
    layers = dict(_layers(model))
    resnets: list[Any] = [part for part in model.modules() if _is_plain_resnet(part)]
    for name, scales in _read_scales(model, layers).items():
        layer = layers[name]
        layer.grid = Grid(scales.step, scales.zero)
        if isinstance(layer, Linear):
            layer.__class__, layer.smoothing = Int8Linear, torch.tensor(scales.smoothing)
        elif not any(layer is resnet.stem.conv1 for resnet in resnets):
            layer.__class__ = Int8Conv2d
    for resnet in resnets:
        resnet.__class__ = Int8ResNet
    for part in model.modules():
        for first, second in pairwise(part if isinstance(part, nn.Sequential) else ()):
            if isinstance(first, Int8Linear) and isinstance(second, Int8Linear):
                first.of_reader = second.smoothing, second.grid


def _read_scales(model: RelationModel, layers: dict[str, Any]) -> dict[str, _Scales]:
    try:
        stored = msgspec.convert(model.calibration[KEY], dict[str, _Scales])
        channels = {name: len(scales.smoothing) for name, scales in stored.items()}
        expected = {
            name: layer.in_features if isinstance(layer, Linear) else 0
            for name, layer in layers.items()
            if name in stored or not isinstance(layer, Linear)
        }
        if misfits := sorted(channels.items() ^ expected.items()):
            raise ValueError(misfits[0][0])
    except ValueError as error:
        raise InputError(
            f"{model.cfg.MODEL.WEIGHTS}: its int8 scales do not fit the model ({error}). "
            "Export it again with --int8, or predict with --float32."
        ) from None
    return stored
