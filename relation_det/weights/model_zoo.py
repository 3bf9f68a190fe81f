"""The .pkl files of Detectron2's model zoo, read without running code."""

from pathlib import Path

import torch
from detectron2.checkpoint.c2_model_loading import convert_c2_detectron_names
from torch import Tensor

from relation_det.data.readers.safe_pickle import PickledArray, read_pickle
from relation_det.utils.errors import InputError


def read_model_zoo_file(path: Path) -> dict[str, Tensor]:
    """Caffe2's names, as in the ImageNet ResNets of MSRA, become Detectron2's."""
    contents = read_pickle(path)
    arrays = (
        contents.get("model", contents.get("blobs", contents))
        if isinstance(contents, dict)
        else None
    )
    try:
        weights = {
            name: torch.tensor(value.numpy())
            for name, value in arrays.items()  # type: ignore[union-attr]
            if isinstance(value, PickledArray) and not name.endswith("_momentum")
        }
        return convert_c2_detectron_names(weights)[0] if "conv1_w" in weights else weights
    except (AttributeError, AssertionError, TypeError, ValueError):
        raise InputError(f"{path}: holds no model weights.") from None
