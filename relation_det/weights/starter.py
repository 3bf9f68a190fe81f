"""The starter model: what we trained ships here, and its frozen trunk comes from the hub."""

import json
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from relation_det.weights.checkpoint import STARTER, Checkpoint, read_contents
from relation_det.weights.detr import rename_detr
from relation_det.weights.dino import rename_dino
from relation_det.weights.provenance import STARTER_ORIGIN as ORIGIN
from relation_det.weights.provenance import Provenance

TRAINED_PART = Path(__file__).with_name("starter.safetensors")


def read_starter(read_hub: Callable[[str], dict[str, Tensor]]) -> Checkpoint:
    checkpoint = Checkpoint.from_contents(read_contents(TRAINED_PART), STARTER)
    origin = json.loads(ORIGIN.read_bytes())
    trunk = {
        "detr": rename_detr(read_hub(origin["detr"]), origin["detr"]),
        "dino": rename_dino(read_hub(origin["dino"])),
    }
    for part, weights in trunk.items():
        checkpoint.weights |= {f"backbone.{part}.{name}": one for name, one in weights.items()}
    checkpoint.provenance = Provenance(from_starter=True)
    return checkpoint
