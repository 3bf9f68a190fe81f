"""A ready model from a checkpoint alone."""

import os
from collections.abc import Mapping
from typing import Any

from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from relation_det.config.changes import UNSEEN_BY_SHAPES, require_same
from relation_det.config.files import restore_config
from relation_det.modeling.meta_arch.model import RelationModel, build_relation_model
from relation_det.utils.errors import InputError
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.names import STARTER
from relation_det.weights.sources import read_trained


def load_exactly(model: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    """Every weight must fit, and none may be left over."""
    expected = {name: tuple(value.shape) for name, value in model.state_dict().items()}
    found = {name: tuple(value.shape) for name, value in weights.items()}
    wrong = [name for name in expected | found if expected.get(name) != found.get(name)]
    if wrong:
        name = wrong[0]
        raise InputError(
            f"{source}: {len(wrong)} weights do not fit the model, such as {name}: "
            f"{found.get(name, 'absent')} in the file, {expected.get(name, 'absent')} in the "
            "model. Use the config that it was trained with."
        )
    model.load_state_dict(weights)


def load_trained(model: RelationModel, checkpoint: Checkpoint, source: str) -> None:
    """Into a model that was built by a config which may not be the checkpoint's."""
    mine, theirs = model.vocabulary, checkpoint.vocabulary
    if (mine.thing_classes, mine.predicate_classes) != (
        theirs.thing_classes,
        theirs.predicate_classes,
    ):
        raise InputError(
            f"{source}: has other classes than the model. Name it in MODEL.WEIGHTS before the "
            "model is built, or train on the same data."
        )
    load_exactly(model, checkpoint.weights, source)
    require_same(restore_config(checkpoint.config, source), model.cfg, UNSEEN_BY_SHAPES, source)
    model.provenance |= checkpoint.provenance
    model.calibration = checkpoint.calibration


def config_from_checkpoint(weights: str | os.PathLike) -> CfgNode:
    """The config that a model was trained with, with MODEL.WEIGHTS naming that model."""
    return _config_of(read_trained(weights), weights)


def _config_of(checkpoint: Checkpoint, weights: str | os.PathLike) -> CfgNode:
    cfg = restore_config(checkpoint.config, str(weights))
    cfg.MODEL.WEIGHTS = str(weights)
    return cfg


def load_model(
    weights: str | os.PathLike | None = None, device: str | None = None
) -> RelationModel:
    """In eval mode, from our .pth or .safetensors file or QPIC's. None is the starter model."""
    weights = STARTER if weights is None else weights
    checkpoint = read_trained(weights)
    cfg = _config_of(checkpoint, weights)
    cfg.MODEL.DEVICE = str(device or cfg.MODEL.DEVICE)
    with _WithoutRandomWeights():
        model = build_relation_model(cfg, checkpoint.vocabulary)
    load_exactly(model, checkpoint.weights, str(weights))
    model.provenance, model.calibration = checkpoint.provenance, checkpoint.calibration
    return model.eval().requires_grad_(False)


class _WithoutRandomWeights(TorchFunctionMode):
    """Drawing weights that are about to be replaced is most of the time that building takes."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "").endswith(("uniform_", "normal_")):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))
