"""What a model is built around: its config, its classes and its backbone."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.modeling import BACKBONE_REGISTRY, Backbone, build_backbone
from omegaconf import OmegaConf

from relation_det.config.checks import check_config
from relation_det.config.files import load_config, merge_settings
from relation_det.data.catalog import load_dataset
from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.backbones.timm_models import TimmBackbone
from relation_det.modeling.layers.tokens import InputProjection
from relation_det.utils.errors import InputError
from relation_det.weights.sources import stored_vocabulary

NOT_BY_CONFIG = ""  # the name of a backbone that was passed in
IMAGENET_STATISTICS = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]  # as in Base.yaml

# Not an argument, since a subclass's constructor is free to take nothing but the config.
_chosen: ContextVar[Vocabulary | None] = ContextVar("vocabulary", default=None)


@contextmanager
def building_for(vocabulary: Vocabulary) -> Iterator[None]:
    token = _chosen.set(vocabulary)
    try:
        yield
    finally:
        _chosen.reset(token)


def find_vocabulary(cfg: CfgNode) -> Vocabulary:
    """The classes of the checkpoint in MODEL.WEIGHTS, or else those of the config's datasets."""
    if vocabulary := _chosen.get() or stored_vocabulary(cfg.MODEL.WEIGHTS):
        return vocabulary
    if names := cfg.DATASETS.TRAIN or cfg.DATASETS.TEST[:1]:
        return Vocabulary.of([load_dataset(name) for name in names])
    raise InputError("the model needs its classes: set DATASETS.TRAIN, or MODEL.WEIGHTS.")


def config_of_arguments(
    paper: str, base: str | os.PathLike | None, backbone: Any, settings: Mapping[str, Any]
) -> CfgNode:
    """A checkpoint stores a config, so plain arguments become one. Each is a key's last part."""
    source = f"the arguments of {paper}"
    cfg = load_config(base or f"Base-{paper}.yaml", ["MODEL.META_ARCHITECTURE", paper])
    sections = {"MODEL.RELATION": cfg.MODEL.RELATION, f"MODEL.{paper}": cfg.MODEL[paper]}
    sections |= {"MODEL": cfg.MODEL, "INPUT": cfg.INPUT}
    plain: Any = OmegaConf.to_container(OmegaConf.create(dict(settings)))  # from a LazyConfig's
    for name, value in plain.items():
        at = next((at for at, keys in sections.items() if name.upper() in keys), "MODEL.RELATION")
        merge_settings(cfg, {f"{at}.{name}": value}, source)
    if backbone is not None:
        unknown = {"MODEL.BACKBONE.NAME": NOT_BY_CONFIG}
        merge_settings(cfg, getattr(backbone, "settings", lambda: unknown)(), source)
    check_config(cfg, source)
    return cfg


def build_registered_backbone(cfg: CfgNode) -> Backbone:
    name = cfg.MODEL.BACKBONE.NAME
    if name not in BACKBONE_REGISTRY:
        known = ", ".join(name for name, _ in BACKBONE_REGISTRY)
        fix = "For your own, import the module that registers it: --import my_parts.py."
        if name == NOT_BY_CONFIG:
            fix = "If it was passed in, build the model so again, and use DetectionCheckpointer."
        raise InputError(f"MODEL.BACKBONE.NAME is {name!r}, not one of {known}.\n{fix}")
    try:
        return build_backbone(cfg)
    except InputError:
        raise
    except (AssertionError, LookupError, ValueError) as error:  # how Detectron2 refuses a setting
        raise InputError(
            f"{name} cannot be built ({type(error).__name__}: {error}). "
            "Check its settings, such as MODEL.RESNETS or MODEL.FPN."
        ) from error


def project_features(cfg: CfgNode, backbone: Backbone) -> tuple[dict[str, int], InputProjection]:
    """The strides of the maps that the network reads, finest first, and what makes them tokens."""
    keys, shapes = cfg.MODEL.RELATION, backbone.output_shape()
    if not set(keys.IN_FEATURES) <= set(shapes):
        raise InputError(f"MODEL.RELATION.IN_FEATURES must be among {', '.join(shapes)}.")
    deformable = keys.ATTENTION == "deformable"
    levels = keys.LEVELS if deformable else 1
    allowed = [name for name in shapes if name in (keys.IN_FEATURES or shapes)]
    names = sorted(allowed, key=lambda name: shapes[name].stride)[-levels:]
    channels = [shapes[name].channels for name in names]
    projection = InputProjection(channels, keys.HIDDEN_DIM, levels - len(names), deformable)
    return {name: shapes[name].stride for name in names}, projection


def pixel_statistics(cfg: CfgNode, backbone: Backbone) -> tuple[list[float], list[float]]:
    """The mean and standard deviation. Pretrained weights of timm come with their own."""
    configured = list(cfg.MODEL.PIXEL_MEAN), list(cfg.MODEL.PIXEL_STD)
    if not (isinstance(backbone, TimmBackbone) and backbone.pretrained):
        return configured
    own = backbone.pixel_mean, backbone.pixel_std
    is_usual = any(np.allclose(configured, one, atol=0.01) for one in (own, IMAGENET_STATISTICS))
    if cfg.INPUT.FORMAT != "RGB" or not is_usual:
        raise InputError(
            f"{backbone.name}: was trained with INPUT.FORMAT RGB, MODEL.PIXEL_MEAN {own[0]} and "
            f"MODEL.PIXEL_STD {own[1]}. Set these."
        )
    return own
