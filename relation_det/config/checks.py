"""Settings that cannot work, found before any time is spent."""

from functools import reduce
from typing import Any

from detectron2.config import CfgNode

from relation_det.config.defaults import CHOICES
from relation_det.metrics.errors import InputError

LEAST = {
    "MODEL.RELATION.HIDDEN_DIM": 4,
    "MODEL.RELATION.ATTENTION_HEADS": 1,
    "MODEL.RELATION.FEEDFORWARD_DIM": 1,
    "MODEL.RELATION.ENCODER_LAYERS": 0,
    "MODEL.RELATION.NUM_QUERIES": 1,
    "MODEL.RELATION.CLASSES_PER_BOX": 1,
    "MODEL.RELATION.FREQUENCY_PRIOR": 0,
    "MODEL.RELATION.LEVELS": 1,
    "MODEL.RELATION.POINTS": 1,
    "MODEL.RELATION.TRAIN.KEEP_CHECKPOINTS": 2,
    "MODEL.PST.DECODER_LAYERS": 1,
    "MODEL.PST.DECODER_WIDTH_FACTOR": 1,
    "MODEL.DDS.OBJECT_DECODER_LAYERS": 1,
    "MODEL.DDS.RELATION_DECODER_LAYERS": 1,
    "MODEL.DDS.TEMPORAL_LAYERS": 0,
    "SOLVER.IMS_PER_BATCH": 1,
    "SOLVER.MAX_ITER": 0,
    "SOLVER.BASE_LR": 0,
    "DATALOADER.NUM_WORKERS": 0,
    "INPUT.MIN_SIZE_TEST": 0,
    "INPUT.MAX_SIZE_TEST": 1,
    "INPUT.MAX_SIZE_TRAIN": 1,
}


def _value(cfg: CfgNode, key: str) -> Any:
    return reduce(getattr, key.split("."), cfg)


def check_config(cfg: CfgNode, source: str = "the config") -> None:
    for problem in _problems(cfg):
        raise InputError(f"{source}: {problem}.")


def _problems(cfg: CfgNode) -> list[str]:
    found = [
        f"{key} is {_value(cfg, key)!r}; choose one of {', '.join(choices)}"
        for key, choices in CHOICES.items()
        if _value(cfg, key) not in choices
    ]
    found += [
        f"{key} is {_value(cfg, key)}; it must be at least {least}"
        for key, least in LEAST.items()
        if not _value(cfg, key) >= least
    ]
    if found:
        return found
    shared, pst, dds = cfg.MODEL.RELATION, cfg.MODEL.PST, cfg.MODEL.DDS
    is_pst, seeded = cfg.MODEL.META_ARCHITECTURE == "PST", shared.SEEDING.ENABLED
    entities = shared.SEEDING.ENTITIES
    conflicts = {
        "MODEL.RELATION.HIDDEN_DIM must be a multiple of 4 and of ATTENTION_HEADS": (
            shared.HIDDEN_DIM % 4 or shared.HIDDEN_DIM % shared.ATTENTION_HEADS
        ),
        "MODEL.RELATION.DROPOUT must be from 0 to 1": not 0 <= shared.DROPOUT <= 1,
        "MODEL.RELATION.DUPLICATE_FACTOR must be from 0 to 1": (
            not 0 <= shared.DUPLICATE_FACTOR <= 1
        ),
        f"{entities} MODEL.RELATION.SEEDING.ENTITIES make fewer pairs than NUM_QUERIES": (
            seeded and entities * (entities - 1) < shared.NUM_QUERIES
        ),
        "seeding gives each pair one query: set MODEL.RELATION.LOSS.PREDICATE to focal or bce": (
            seeded and shared.LOSS.PREDICATE == "softmax"
        ),
        "MODEL.RELATION.SEEDING.DETR_PROPOSALS, up to 100, needs build_frozen_trunk": (
            100 * (cfg.MODEL.BACKBONE.NAME == "build_frozen_trunk") < shared.SEEDING.DETR_PROPOSALS
        ),
        "MODEL.RELATION.SEEDING.COLOURS needs pixels, which build_frozen_trunk does not keep": (
            shared.SEEDING.COLOURS and cfg.MODEL.BACKBONE.NAME == "build_frozen_trunk"
        ),
        "build_frozen_trunk cannot learn, so it needs MODEL.WEIGHTS": (
            cfg.MODEL.BACKBONE.NAME == "build_frozen_trunk" and not cfg.MODEL.WEIGHTS
        ),
        "seeded queries cannot be widened: set MODEL.PST.DECODER_WIDTH_FACTOR to 1": (
            is_pst and seeded and pst.DECODER_WIDTH_FACTOR > 1
        ),
        "MODEL.PST.TRIPLET_HEAD needs part queries, and the softmax predicate loss": (
            is_pst
            and pst.TRIPLET_HEAD
            and (pst.QUERIES == "vector" or shared.LOSS.PREDICATE != "softmax")
        ),
        f"{pst.QUERIES} queries cannot give MODEL.PST.INFERENCE {pst.INFERENCE!r}": (
            is_pst
            and {"tensor": "part", "vector": "sum"}.get(pst.QUERIES) not in (None, pst.INFERENCE)
        ),
        "MODEL.DDS.SEPARATE_ENCODERS and SHARE_QUERIES need SEPARATE_DECODERS": (
            not is_pst
            and not dds.SEPARATE_DECODERS
            and (dds.SEPARATE_ENCODERS or dds.SHARE_QUERIES != "none")
        ),
    }
    return [problem for problem, applies in conflicts.items() if applies]
