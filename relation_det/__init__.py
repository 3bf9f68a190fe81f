"""Visual relationship detection in photos and video: PST and DDS on Detectron2."""

from importlib import import_module
from typing import Any

from relation_det.utils.torch_version import require_usable_torch

# Loaded on first use, so that `relation_det.metrics` works without torch or Detectron2.
_PUBLIC_NAMES = {
    "InputError": "utils.errors",
    "Predictor": "inference.predictor",
    "RelationEvaluator": "evaluation.evaluator",
    "RelationMapper": "data.mapper",
    "SceneGraph": "postprocess.graph",
    "add_relation_config": "registration",
    "build_optimizer": "engine.default_trainer",
    "config_from_checkpoint": "modeling.loading",
    "draw_relations": "visualization.on_visualizer",
    "prepare_training": "engine.default_trainer",
    "register_relation_dataset": "data.catalog",
}
__all__ = list(_PUBLIC_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in ("InputError", "Predictor", "SceneGraph"):
        require_usable_torch()
    return getattr(import_module(f"{__name__}.{_PUBLIC_NAMES[name]}"), name)
