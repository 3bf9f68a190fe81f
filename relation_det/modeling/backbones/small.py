"""A backbone small enough to train from scratch on a CPU in minutes."""

from collections.abc import Sequence
from itertools import pairwise

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

CHANNELS_PER_GROUP = 16
FINEST_OUTPUT_STRIDE = 8


def _convolution(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    # Group norm keeps pictures apart, so batches can be split over passes and processes.
    norm = nn.GroupNorm(max(outputs // CHANNELS_PER_GROUP, 1), outputs)
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), norm, nn.ReLU(inplace=True))


class _Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, refine: bool) -> None:
        super().__init__()
        self.halve = _convolution(inputs, outputs, stride=2)
        self.refine = _convolution(outputs, outputs, stride=1) if refine else None

    def forward(self, features: Tensor) -> Tensor:
        features = self.halve(features)
        return features if self.refine is None else features + self.refine(features)


class SmallBackbone(Backbone):
    """Halves the picture once per entry of `channels`, and gives the maps from stride 8 on."""

    def __init__(self, channels: Sequence[int], inputs: int = 3) -> None:
        super().__init__()
        self.stages = nn.ModuleDict()
        self._out_feature_channels, self._out_feature_strides = {}, {}
        for depth, (before, after) in enumerate(pairwise([inputs, *channels]), start=1):
            name, stride = f"stride{2**depth}", 2**depth
            self.stages[name] = _Stage(before, after, refine=stride >= FINEST_OUTPUT_STRIDE)
            if stride >= FINEST_OUTPUT_STRIDE:
                self._out_feature_channels[name], self._out_feature_strides[name] = after, stride
        self._out_features = list(self._out_feature_strides)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        maps = {}
        for name, stage in self.stages.items():
            maps[name] = features = stage(features)
        return {name: maps[name] for name in self._out_features}


@BACKBONE_REGISTRY.register()
def build_small_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> SmallBackbone:
    return SmallBackbone(cfg.MODEL.RELATION.SMALL_BACKBONE_CHANNELS, input_shape.channels)
