"""Backbones that we register beside Detectron2's."""

from relation_det.modeling.backbones.small import build_small_backbone

__all__ = ["build_small_backbone"]
