"""The starter model: what we trained ships here, and its frozen trunk comes from the hub."""

import json
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from relation_det.data.dataset import RelationDataset
from relation_det.metrics.errors import InputError
from relation_det.weights.checkpoint import Checkpoint, read_contents
from relation_det.weights.detr import rename_detr
from relation_det.weights.dino import rename_dino

STARTER = "starter"
TRAINED_PART = Path(__file__).with_name("starter.safetensors")
# The trunk's hub names, and the names of the photos that it learnt from.
ORIGIN = Path(__file__).with_name("starter.json")
_HOLD_VRD_TEST = ("vrd_test", "unrel_vrd_test")


def read_starter(read_hub: Callable[[str], dict[str, Tensor]]) -> Checkpoint:
    checkpoint = Checkpoint.from_contents(read_contents(TRAINED_PART), STARTER)
    origin = json.loads(ORIGIN.read_bytes())
    trunk = {
        "detr": rename_detr(read_hub(origin["detr"]), origin["detr"]),
        "dino": rename_dino(read_hub(origin["dino"])),
    }
    for part, weights in trunk.items():
        checkpoint.weights |= {f"backbone.{part}.{name}": one for name, one in weights.items()}
    return checkpoint


def refuse_scoring_on_its_photos(weights: str, dataset: RelationDataset, name: str) -> None:
    """The starter model learnt from photos of VRD's test set, so a score there means nothing."""
    if weights != STARTER:
        return
    learnt = set(json.loads(ORIGIN.read_bytes())["photos"])
    labelled = (record for record in dataset.records if record["relations"])
    if name in _HOLD_VRD_TEST or any(Path(one["file_name"]).stem in learnt for one in labelled):
        raise InputError(
            f"{name}: the starter model learnt from photos of VRD's test set, and must not be "
            "scored on them. Train a model of your own, or predict on the folder of pictures."
        )
