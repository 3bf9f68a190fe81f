"""A backbone and a model of your own, with config keys of their own. See docs/detectron2.md."""

import torchvision
from detectron2.config import CfgNode
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, Backbone

from relation_det.modeling import PST


def add_my_config(cfg):
    cfg.MODEL.MINE = CfgNode({"WIDTH": 1.0, "PREDICATE_FACTOR": 2.0})


@BACKBONE_REGISTRY.register()
class MobileNet(Backbone):
    """Takes the weights of torchvision's `mobilenet_v2`."""

    def __init__(self, cfg, input_shape):
        super().__init__()
        net = torchvision.models.mobilenet_v2(width_mult=cfg.MODEL.MINE.WIDTH)
        self.features = FrozenBatchNorm2d.convert_frozen_batchnorm(net.features)
        self._out_features = ["last"]
        self._out_feature_channels = {"last": net.last_channel}
        self._out_feature_strides = {"last": 32}

    def forward(self, pixels):
        return {"last": self.features(pixels)}


@META_ARCH_REGISTRY.register()
class MyPST(PST):
    def __init__(self, cfg):
        super().__init__(cfg)
        self.factor = cfg.MODEL.MINE.PREDICATE_FACTOR

    def losses_and_state(self, batch, totals=None):
        losses, state = super().losses_and_state(batch, totals)
        losses["loss_predicate"] = self.factor * losses["loss_predicate"]
        return losses, state
