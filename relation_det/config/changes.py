"""Which settings may differ from those that stored weights were trained with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from relation_det.config.defaults import flattened
from relation_det.utils.errors import InputError

_OURS = "MODEL.RELATION."
# Starts of the keys that a resumed run may change. The data is compared by its contents.
SAFE_TO_RESUME = (
    *("OUTPUT_DIR", "DATASETS.", "MODEL.DEVICE", "CUDNN_BENCHMARK"),
    *("DATALOADER.NUM_WORKERS", "DATALOADER.FILTER_EMPTY_ANNOTATIONS"),
    *("SOLVER.", "TEST.", "INPUT.M", "INPUT.CROP.", "INPUT.RANDOM_FLIP"),
    *(_OURS + key for key in ("TRAIN.", "TRUNK.CACHE_", "TRUNK.LEAST_", "TRUNK.CHANNEL_DROPOUT")),
    *(_OURS + key for key in ("DROPOUT", "PROTOCOL", "MASK_INVALID_TRIPLETS", "CLASSES_PER_BOX")),
    *(_OURS + key for key in ("FREQUENCY_PRIOR", "DUPLICATE_FACTOR", "SEEDING.SHARED_BOXES")),
    _OURS + "RARE_PREDICATE_SHARE",
    *(_OURS + "GIVEN_BOXES." + key for key in ("PHOTO_DROPOUT", "NEW_PREDICATE_STEPS")),
)
# With these changed, the scores that chose model_best.pth would mean something else.
BEST_SCORE_KEYS = ("DATASETS.TEST", _OURS + "TRAIN.BEST_METRIC", _OURS + "PROTOCOL")
INPUT_KEYS = ("INPUT.FORMAT", "MODEL.PIXEL_MEAN", "MODEL.PIXEL_STD")
# These change what a model computes, while its weights keep their names and shapes.
UNSEEN_BY_SHAPES = (
    *INPUT_KEYS,
    *("MODEL.RESNETS.STRIDE_IN_1X1", "MODEL.RESNETS.RES5_DILATION", _OURS + "ATTENTION_HEADS"),
    *("MODEL.PST.STREAMS", "MODEL.DDS.SHARE_QUERIES", _OURS + "IN_FEATURES"),
)
# A checkpoint keeps only their last parts, since files move.
_PATH_KEYS: tuple[str, ...] = ("MODEL.WEIGHTS", _OURS + "TRUNK.DINO_WEIGHTS", "DATASETS.TEST")
_PATH_KEYS += (_OURS + "GIVEN_BOXES.TEXT_ENCODER", _OURS + "GIVEN_BOXES.LABELS_WITHOUT_PHOTOS")
_PATH_KEYS += (_OURS + "BACKBONE_WEIGHTS",)

type Changes = Mapping[str, tuple[Any, Any]]


def changes(before: CfgNode, now: CfgNode) -> Changes:
    """Key -> (its value before, its value now)."""

    def comparable(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [comparable(key, item) for item in value]
        return Path(value).name if key in _PATH_KEYS else value

    old, new = flattened(before), flattened(now)
    return {
        key: (old[key], new[key])
        for key in old
        if key in new and comparable(key, old[key]) != comparable(key, new[key])
    }


def refuse_changes(changed: Changes, keys: list[str], source: str, fix: str) -> None:
    if keys:
        listed = "; ".join(f"{k} was {changed[k][0]!r}, and is now {changed[k][1]!r}" for k in keys)
        raise InputError(f"{source}: {listed}. {fix}")


def require_same(before: CfgNode, now: CfgNode, keys: tuple[str, ...], source: str) -> None:
    changed = changes(before, now)
    fix = "Its weights need the settings that they were trained with."
    refuse_changes(changed, [key for key in keys if key in changed], source, fix)
