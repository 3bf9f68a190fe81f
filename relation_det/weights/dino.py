"""DINOv2's weights under our names."""

import re

from torch import Tensor


def rename_dino(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamings = {
        r"^embeddings\.|attention\.(?=attention)|mlp\.|\.dense|layer_(?=scale)|\.lambda1": "",
        r"^patch_embeddings\.projection": "patches",
        r"^encoder\.layer": "blocks",
    }
    renamed = {}
    for name, value in weights.items():
        for pattern, replacement in renamings.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    renamed.pop("mask_token", None)  # for its own training
    return renamed
