"""The starter models: what we trained ships here, and their frozen backbone comes from the hub."""

import json
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from relation_det.weights.checkpoint import Checkpoint, read_contents
from relation_det.weights.detr import rename_detr
from relation_det.weights.dino import rename_dino
from relation_det.weights.names import STARTER, STARTER_FAST, STARTER_FOR_BOXES
from relation_det.weights.provenance import STARTER_ORIGIN, Provenance, starter_origin

ORIGIN = STARTER_ORIGIN
# For each model: its calibration, and the checksum of the weights that it was measured with.
CURVES = Path(__file__).with_name("starter_curves.json")
TRAINED_PARTS = {
    STARTER: Path(__file__).with_name("starter.safetensors"),
    STARTER_FAST: Path(__file__).with_name("starter_fast.safetensors"),
    STARTER_FOR_BOXES: Path(__file__).with_name("starter_given_boxes.safetensors"),
}
INT8_SCALES = Path(__file__).with_name("starter_fast_int8.json")
# Boxes that come with their names are related as well from so small a picture as from a whole one.
SHORT_SIDE_FOR_NAMED_BOXES = 288


def read_starter(name: str, read_hub: Callable[[str], dict[str, Tensor]]) -> Checkpoint:
    checkpoint = Checkpoint.from_contents(read_contents(TRAINED_PARTS[name]), name)
    origin = starter_origin()
    frozen = {"dino": rename_dino(read_hub(origin.dino))}
    if name != STARTER_FOR_BOXES:
        frozen["detr"] = rename_detr(read_hub(origin.detr), origin.detr)
    for part, weights in frozen.items():
        checkpoint.weights |= {f"backbone.{part}.{key}": one for key, one in weights.items()}
    checkpoint.provenance = Provenance(from_starter=True, from_starters_labels=True)
    checkpoint.calibration = json.loads(CURVES.read_bytes())[name]["calibration"]
    if name == STARTER_FAST:
        checkpoint.calibration["int8"] = json.loads(INT8_SCALES.read_bytes())
    elif name == STARTER_FOR_BOXES:
        checkpoint.calibration["short_side_for_named_boxes"] = SHORT_SIDE_FOR_NAMED_BOXES
    return checkpoint
