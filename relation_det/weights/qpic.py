"""QPIC's released HICO-DET checkpoint, which is our DDS with a single decoder."""

from torch import Tensor

from relation_det.config.files import load_config, packaged_config
from relation_det.data import hico_vocabulary as hico
from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.weights.checkpoint import Checkpoint

_BRANCH = "network.decoder.branches.object"
_PLACES = {
    "backbone": "backbone",
    "input_projection": "input_projection",
    "encoder": "network.encoders.object",
    "decoder": f"{_BRANCH}.decoder",
    "class_head": f"{_BRANCH}.heads.object_class",
    "box_head": f"{_BRANCH}.heads.object_box",
    "subject_box_head": f"{_BRANCH}.heads.subject_box",
    "predicate_head": f"{_BRANCH}.heads.predicate_class",
}
_LAST_BLOCK_OF_RESNET_101 = "backbone.res4.22.conv1.weight"


def convert_qpic(weights: dict[str, Tensor], source: str) -> Checkpoint:
    """From weights as `rename_detr` names them."""
    verbs = len(weights["predicate_head.0.weight"])
    if verbs != len(hico.PREDICATE_CLASSES):
        raise InputError(f"{source}: has {verbs} verbs. Only QPIC's HICO-DET models can be read.")
    queries = weights["queries"][None]
    placed = {
        f"{_BRANCH}.queries.position": queries,
        f"{_BRANCH}.queries.content": queries.new_zeros(queries.shape),
    }
    for name, value in weights.items():
        part, _, rest = name.partition(".")
        if name != "queries":
            placed[f"{_PLACES.get(part, part)}.{rest}"] = value
    depth = 101 if _LAST_BLOCK_OF_RESNET_101 in weights else 50
    cfg = load_config(packaged_config("hico/qpic_R_50.yaml"), ["MODEL.RESNETS.DEPTH", depth])
    vocabulary = Vocabulary(
        hico.THING_CLASSES,
        hico.PREDICATE_CLASSES,
        hico.THING_IDS,
        hico.PREDICATE_IDS,
        listed_triplets=sorted(triplet[:3] for triplet in hico.TRIPLET_CLASSES),
    )
    return Checkpoint(placed, cfg, vocabulary)
