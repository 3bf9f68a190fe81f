"""Backbones that we register beside Detectron2's."""

from relation_det.modeling.backbones.small import build_small_backbone
from relation_det.modeling.backbones.trunk import build_frozen_trunk

__all__ = ["build_frozen_trunk", "build_small_backbone"]
