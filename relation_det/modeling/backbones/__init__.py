"""Backbones that we register beside Detectron2's."""

from relation_det.modeling.backbones.frozen import build_frozen_trunk
from relation_det.modeling.backbones.small import build_small_backbone
from relation_det.modeling.backbones.timm_models import TimmBackbone, build_timm_backbone

__all__ = ["TimmBackbone", "build_frozen_trunk", "build_small_backbone", "build_timm_backbone"]
