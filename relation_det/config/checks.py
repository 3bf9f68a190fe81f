"""Settings that cannot work, found before any time is spent."""

from functools import reduce
from typing import Any

from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY

from relation_det.config.defaults import CHOICES, PAPERS
from relation_det.utils.errors import InputError

MINIMUM = {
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
    "SOLVER.WEIGHT_DECAY": 0,
    "SOLVER.WARMUP_ITERS": 0,
    "SOLVER.GAMMA": 0,
    "SOLVER.BIAS_LR_FACTOR": 0,
    "SOLVER.REFERENCE_WORLD_SIZE": 0,
    "SOLVER.CLIP_GRADIENTS.NORM_TYPE": 1,
    "MODEL.RELATION.TRAIN.BACKBONE_LR_FACTOR": 0,
    "MODEL.RELATION.TRAIN.SAMPLING_LR_FACTOR": 0,
    "MODEL.RELATION.TRAIN.PRIOR_LR_FACTOR": 0,
    "MODEL.RELATION.TRAIN.MUON_LR_FACTOR": 0,
    "MODEL.RELATION.TRAIN.MEGAPIXELS_PER_PASS": 0,
    "MODEL.RELATION.SEEDING.ENTITIES": 2,
    "MODEL.RELATION.SEEDING.PROPOSALS": 1,
    "MODEL.RELATION.SEEDING.DETR_PROPOSALS": 0,
    "MODEL.RELATION.SEEDING.REFINING_LAYERS": 0,
    "MODEL.RELATION.SEEDING.TOKENS_PER_ENTITY": 1,
    "MODEL.RELATION.GIVEN_BOXES.CONTEXT_LAYERS": 0,
    "MODEL.RELATION.GIVEN_BOXES.NEW_PREDICATE_STEPS": 0,
    "MODEL.RESNETS.NUM_GROUPS": 1,
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 1,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 1,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 1,
}
FRACTIONS = [
    "SOLVER.WARMUP_FACTOR",
    "MODEL.RELATION.RARE_PREDICATE_SHARE",
    "MODEL.RELATION.GIVEN_BOXES.PHOTO_DROPOUT",
    *(f"MODEL.RELATION.{key}" for key in ("DROPOUT", "DUPLICATE_FACTOR", "TRAIN.COLOR_JITTER")),
    *(f"MODEL.RELATION.TRUNK.{key}" for key in ("LEAST_CROP", "LEAST_SCALE", "CHANNEL_DROPOUT")),
]


def _value(cfg: CfgNode, key: str) -> Any:
    return reduce(getattr, key.split("."), cfg)


def paper_of(architecture: str, source: str = "the config") -> str:
    """ "PST" or "DDS", for these or a registered subclass; "" for a model of another design."""
    if architecture in PAPERS:
        return architecture
    if architecture in META_ARCH_REGISTRY and hasattr(
        META_ARCH_REGISTRY.get(architecture), "paper"
    ):
        return META_ARCH_REGISTRY.get(architecture).paper
    raise InputError(
        f"{source}: MODEL.META_ARCHITECTURE is {architecture!r}; choose one of PST, DDS. For a "
        "subclass of your own, import the module that registers it: --import my_parts.py."
    )


def has_cascade(cfg: CfgNode) -> bool:
    keys = cfg.MODEL.RELATION
    detects = keys.SEEDING.ENABLED and not keys.GIVEN_BOXES.ENABLED
    return detects and keys.SEEDING.DETECTOR == "cascade"


def check_config(cfg: CfgNode, source: str = "the config") -> None:
    paper = paper_of(cfg.MODEL.META_ARCHITECTURE, source)
    for problem in _problems(cfg) or _input_problems(cfg) or _model_problems(cfg, paper):
        raise InputError(f"{source}: {problem}.")


def _problems(cfg: CfgNode) -> list[str]:
    found = [
        f"{key} is {_value(cfg, key)!r}; choose one of {', '.join(choices)}"
        for key, choices in CHOICES.items()
        if _value(cfg, key) not in choices
    ]
    found += [
        f"{key} is {_value(cfg, key)}; it must be at least {minimum}"
        for key, minimum in MINIMUM.items()
        if not _value(cfg, key) >= minimum
    ]
    found += [
        f"{key} is {_value(cfg, key)}; it must be from 0 to 1"
        for key in FRACTIONS
        if not 0 <= _value(cfg, key) <= 1
    ]
    return found


def _input_problems(cfg: CfgNode) -> list[str]:
    inputs, model = cfg.INPUT, cfg.MODEL
    sizes, crop, before_crop = (
        inputs.MIN_SIZE_TRAIN,
        inputs.CROP,
        model.RELATION.TRAIN.SIZES_BEFORE_CROP,
    )
    sizes = [sizes] if isinstance(sizes, int) else sizes
    is_pair = len(crop.SIZE) == 2 and min(crop.SIZE) > 0
    relative = crop.TYPE.startswith("relative")
    conflicts = {
        "INPUT.MIN_SIZE_TRAIN needs one size or more, such as [800], or [0] for no resizing": (
            not sizes or min(sizes) < 0
        ),
        "INPUT.MIN_SIZE_TRAIN_SAMPLING range needs INPUT.MIN_SIZE_TRAIN [least, most]": (
            inputs.MIN_SIZE_TRAIN_SAMPLING == "range" and (len(sizes) != 2 or sizes[0] > sizes[1])
        ),
        f"INPUT.CROP.TYPE {crop.TYPE} needs INPUT.CROP.SIZE as two fractions, such as [0.9, 0.9]": (
            crop.ENABLED and relative and not (is_pair and max(crop.SIZE) <= 1)
        ),
        f"INPUT.CROP.TYPE {crop.TYPE} needs INPUT.CROP.SIZE in pixels, such as [384, 600]": (
            crop.ENABLED and not relative and not (is_pair and min(crop.SIZE) > 1)
        ),
        "INPUT.CROP.TYPE absolute_range needs INPUT.CROP.SIZE [least, most]": (
            crop.ENABLED and crop.TYPE == "absolute_range" and sorted(crop.SIZE) != list(crop.SIZE)
        ),
        "MODEL.RELATION.TRAIN.SIZES_BEFORE_CROP needs one size or more, or [0] for no resizing": (
            crop.ENABLED and (not before_crop or min(before_crop) < 0)
        ),
        "MODEL.PIXEL_MEAN and PIXEL_STD need three values each, and the latter above 0": (
            not len(model.PIXEL_MEAN) == len(model.PIXEL_STD) == 3 or min(model.PIXEL_STD) <= 0
        ),
        "SOLVER.MOMENTUM, which is AdamW's first beta, must be from 0 to below 1": (
            not 0 <= cfg.SOLVER.MOMENTUM < 1
        ),
        "SOLVER.WEIGHT_DECAY_NORM and WEIGHT_DECAY_BIAS must be at least 0, or None": not all(
            (cfg.SOLVER[key] or 0) >= 0 for key in ("WEIGHT_DECAY_NORM", "WEIGHT_DECAY_BIAS")
        ),
        "SOLVER.CLIP_GRADIENTS.CLIP_VALUE must be above 0": (
            cfg.SOLVER.CLIP_GRADIENTS.ENABLED and not cfg.SOLVER.CLIP_GRADIENTS.CLIP_VALUE > 0
        ),
    }
    return [problem for problem, applies in conflicts.items() if applies]


def _model_problems(cfg: CfgNode, paper: str) -> list[str]:
    shared, pst, dds = cfg.MODEL.RELATION, cfg.MODEL.PST, cfg.MODEL.DDS
    is_pst, given = paper == "PST", shared.GIVEN_BOXES.ENABLED
    two_stage, frozen = (
        shared.SEEDING.ENABLED or given,
        cfg.MODEL.BACKBONE.NAME == "build_frozen_trunk",
    )
    entities, channels = shared.SEEDING.ENTITIES, shared.SMALL_BACKBONE_CHANNELS
    cascade = has_cascade(cfg)
    cascade_needs = [frozen, shared.TRUNK.DINO_WEIGHTS, shared.TRUNK.LOOK_ALIKES]
    cascade_needs += [shared.SEEDING.REFINING_LAYERS, shared.SEEDING.DETR_PROPOSALS]
    conflicts = {
        "MODEL.RELATION.HIDDEN_DIM must be a multiple of 4 and of ATTENTION_HEADS": (
            shared.HIDDEN_DIM % 4 or shared.HIDDEN_DIM % shared.ATTENTION_HEADS
        ),
        "MODEL.RELATION.SMALL_BACKBONE_CHANNELS needs three or more, such as [16, 32, 64]": (
            len(channels) < 3 or any(count < 1 or count % max(count // 16, 1) for count in channels)
        ),
        "MODEL.RELATION.TRUNK.LEAST_SCALE must be above 0, and CHANNEL_DROPOUT below 1": (
            shared.TRUNK.LEAST_SCALE == 0 or shared.TRUNK.CHANNEL_DROPOUT == 1
        ),
        f"{entities} MODEL.RELATION.SEEDING.ENTITIES make fewer pairs than NUM_QUERIES": (
            two_stage and not given and entities * (entities - 1) < shared.NUM_QUERIES
        ),
        "a two-stage model needs MODEL.RELATION.LOSS.PREDICATE focal or bce": (
            two_stage and shared.LOSS.PREDICATE == "softmax"
        ),
        "MODEL.RELATION.SEEDING.DETR_PROPOSALS, up to 100, needs build_frozen_trunk": (
            100 * frozen < shared.SEEDING.DETR_PROPOSALS
        ),
        "build_frozen_trunk cannot learn, so it needs MODEL.WEIGHTS": (
            frozen and not given and not cfg.MODEL.WEIGHTS
        ),
        "a frozen backbone for given boxes needs MODEL.RELATION.TRUNK.DINO_WEIGHTS": (
            frozen and given and not shared.TRUNK.DINO_WEIGHTS
        ),
        "MODEL.RELATION.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS needs finetune/given_boxes.yaml": (
            shared.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS and not (frozen and given)
        ),
        "these boxes need no object decoder: set MODEL.DDS.SEPARATE_DECODERS False": (
            (given or cascade) and not is_pst and dds.SEPARATE_DECODERS
        ),
        "the cascade detector needs build_frozen_trunk, TRUNK.DINO_WEIGHTS and LOOK_ALIKES, and "
        "SEEDING.REFINING_LAYERS and DETR_PROPOSALS above 0. To do without, set "
        "MODEL.RELATION.SEEDING.DETECTOR tokens": (cascade and not all(cascade_needs)),
        "the cascade detector has no use for CLASSES_PER_BOX and SEEDING.SHARED_BOXES": (
            cascade and (shared.CLASSES_PER_BOX > 1 or shared.SEEDING.SHARED_BOXES)
        ),
        "MODEL.RESNETS.DEFORM_ON_PER_STAGE needs a GPU, and Detectron2's compiled ops": (
            any(cfg.MODEL.RESNETS.DEFORM_ON_PER_STAGE) and cfg.MODEL.DEVICE == "cpu"
        ),
        "pair proposals cannot be widened: set MODEL.PST.DECODER_WIDTH_FACTOR to 1": (
            is_pst and two_stage and pst.DECODER_WIDTH_FACTOR > 1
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
