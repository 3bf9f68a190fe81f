"""Visual relationship detection in photos and video: PST and DDS on Detectron2."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `relation_det.metrics` works without torch or Detectron2.
_PUBLIC_NAMES = {
    "InputError": "metrics.errors",
    "Predictor": "inference.predictor",
    "SceneGraph": "inference.graph",
    "add_relation_config": "config",
    "register_relation_dataset": "data.catalog",
}
__all__ = list(_PUBLIC_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC_NAMES[name]}"), name)
