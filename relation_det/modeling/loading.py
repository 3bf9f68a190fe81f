"""A ready model from a checkpoint alone."""

import os
from collections.abc import Mapping

from torch import Tensor, nn

from relation_det.config.files import restore_config
from relation_det.metrics.errors import InputError
from relation_det.modeling.meta_arch import RelationModel, build_relation_model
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


def load_model(
    weights: str | os.PathLike | None = None, device: str | None = None
) -> RelationModel:
    """In eval mode, from our .pth or .safetensors file, or from QPIC's HICO-DET checkpoint."""
    if weights is None:
        raise InputError("no weights were given. Name a checkpoint, such as model_final.pth.")
    checkpoint = read_trained(weights)
    cfg = restore_config(checkpoint.config, str(weights))
    cfg.MODEL.WEIGHTS = str(weights)
    cfg.MODEL.DEVICE = str(device or cfg.MODEL.DEVICE)
    model = build_relation_model(cfg, checkpoint.vocabulary)
    load_exactly(model, checkpoint.weights, str(weights))
    return model.eval().requires_grad_(False)
