"""Any classifier of `timm` as a backbone: ResNets, ConvNeXt, Swin, ViT, ..."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

from relation_det.utils.errors import InputError

FINEST_OUTPUT_STRIDE = 8
# What makes a transformer that was trained at one size take any.
ANY_SIZE = {"dynamic_img_size": True, "strict_img_size": False, "always_partition": True}


class TimmBackbone(Backbone):
    """Gives the last map of each stride from 8 on, as "stride8", "stride16", ...

    The weights of a `pretrained` one arrive with the model's others, so that a checkpoint opens
    without a download. Its batch norms are frozen, as are its first `freeze_at` stages.
    """

    def __init__(self, name: str, pretrained: bool = True, freeze_at: int = 2) -> None:
        import timm

        super().__init__()
        self.name, self.pretrained, self.freeze_at = (
            name.removeprefix("timm/"),
            pretrained,
            freeze_at,
        )
        if ":" in name or not timm.is_model(self.name):  # a prefix would make timm read files
            raise InputError(f"{name}: is no model of timm. `timm.list_pretrained()` lists them.")
        self.model = self._create(pretrained=False)
        last = {stage["reduction"]: at for at, stage in enumerate(self._stages)}
        self._indices = [at for stride, at in last.items() if stride >= FINEST_OUTPUT_STRIDE]
        stages = {
            f"stride{self._stages[at]['reduction']}": self._stages[at] for at in self._indices
        }
        self._out_features = list(stages)
        self._out_feature_strides = {key: stage["reduction"] for key, stage in stages.items()}
        self._out_feature_channels = {key: stage["num_chs"] for key, stage in stages.items()}
        self.pixel_mean, self.pixel_std = (
            [255 * value for value in self.model.pretrained_cfg[key]] for key in ("mean", "std")
        )
        if pretrained:
            groups = timm.models.group_parameters(self.model, self.model.group_matcher(True), True)
            frozen = [nn.ParameterList(groups[at]) for at in sorted(groups)[:freeze_at]]
            for part in (*frozen, *self._batch_norms()):
                part.requires_grad_(False)

    def _create(self, pretrained: bool) -> Any:
        import timm

        try:
            with torch.device("meta"):
                kind = type(timm.create_model(self.name))
            accepted = inspect.signature(kind).parameters
            options: Any = {key: value for key, value in ANY_SIZE.items() if key in accepted}
            if "strict_img_size" in options:  # Swin's own way, beside which it takes no other
                options.pop("dynamic_img_size", None)
            model: Any = timm.create_model(self.name, pretrained, **options)
            self._stages = list(model.feature_info)
            model.prune_intermediate_layers([len(self._stages) - 1], prune_head=True)
        except Exception as error:  # the hub's client raises those of its HTTP library too
            reason = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"{self.name}: timm could not make a backbone of it ({reason})."
            ) from None
        self._divisibility = max(stage["reduction"] for stage in self._stages) * bool(options)
        return model

    def _batch_norms(self) -> list[nn.Module]:
        return [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d)]

    @property
    def size_divisibility(self) -> int:
        return self._divisibility

    def settings(self) -> dict[str, Any]:
        """The config that builds it again."""
        return {
            "MODEL.BACKBONE": {"NAME": "build_timm_backbone", "FREEZE_AT": self.freeze_at},
            "MODEL.RELATION.TIMM": {"NAME": self.name, "PRETRAINED": self.pretrained},
        }

    def pretrained_weights(self) -> dict[str, Tensor]:
        if not self.pretrained:
            return {}
        with torch.random.fork_rng([]):
            return self._create(pretrained=True).state_dict(prefix="model.")

    def train(self, mode: bool = True) -> "TimmBackbone":
        super().train(mode)
        for layer in self._batch_norms() * self.pretrained:
            layer.eval()
        return self

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        maps: Sequence[Tensor] = self.model.forward_intermediates(
            pixels, indices=self._indices, norm=True, intermediates_only=True
        )
        return dict(zip(self._out_features, maps, strict=True))


@BACKBONE_REGISTRY.register()
def build_timm_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> TimmBackbone:
    keys = cfg.MODEL.RELATION.TIMM
    return TimmBackbone(keys.NAME, keys.PRETRAINED, cfg.MODEL.BACKBONE.FREEZE_AT)
