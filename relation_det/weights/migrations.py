"""Bringing checkpoints of earlier format versions up to date."""

import re
from collections.abc import Mapping

from torch import Tensor

# From version 1, whose decoders held the encoders and the detector. Applied in order.
_RENAMINGS = [
    (r"(^|\.)tokenizer\.", r"\1input_projection."),
    (r"^network\.encoder\.", "network.encoders.object."),
    (r"^network\.decoder\.", "network.decoder.layers."),
    (r"^network\.(queries|heads|triplet_class|triplet_box|branches)\.", r"network.decoder.\1."),
    (r"^network\.seeder\.(detector|class_embedding)\.", r"network.entities.\1."),
    (r"^network\.seeder\.", "network.proposer."),
]


def from_version_1(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The order is kept, since a stored optimiser counts the weights by it."""
    renamed = {}
    for name, value in weights.items():
        for pattern, replacement in _RENAMINGS:
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    return renamed
