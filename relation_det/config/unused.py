"""Detectron2's keys that would have no effect here. Setting one is an error."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from detectron2.config import CfgNode, get_cfg

from relation_det.config.defaults import PAPERS, UPSTREAM_KEYS, flattened
from relation_det.utils.errors import InputError

_DETECTORS = "PST and DDS have no such part. Remove the key"
_BY_DEFAULT_TRAINER = "Detectron2's DefaultTrainer honours it (docs/detectron2.md); ours does not"

# Each maps the start of a key to what a user can do.
OF_OTHER_MODELS = {
    "MODEL.ROI_HEADS.NUM_CLASSES": "The classes come from the data. Remove the key",
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": "Give `min_score` to `Predictor` or `build_graph`",
    "TEST.DETECTIONS_PER_IMAGE": "MODEL.RELATION.NUM_QUERIES sets the number of pairs",
    **dict.fromkeys(("MODEL.ROI_", "MODEL.RPN.", "MODEL.RETINANET.", "MODEL.ANCHOR_"), _DETECTORS),
    **dict.fromkeys(("MODEL.SEM_SEG_", "MODEL.PANOPTIC_", "MODEL.PROPOSAL_"), _DETECTORS),
    **dict.fromkeys(("MODEL.MASK_ON", "MODEL.KEYPOINT_ON", "MODEL.LOAD_PROPOSALS"), _DETECTORS),
    **dict.fromkeys(("DATASETS.PROPOSAL_", "DATASETS.PRECOMPUTED_", "INPUT.MASK_"), _DETECTORS),
    **dict.fromkeys(("TEST.AUG.", "TEST.KEYPOINT_", "VIS_PERIOD"), _DETECTORS),
}
OF_OTHER_OPTIMIZERS = {"SOLVER.NESTEROV": "The optimiser is AdamW. Remove the key"}
OF_DEFAULT_TRAINER = dict.fromkeys(
    (
        *("DATALOADER.SAMPLER_TRAIN", "DATALOADER.REPEAT_", "FLOAT32_PRECISION"),
        *("TEST.EXPECTED_RESULTS", "TEST.PRECISE_BN."),
    ),
    _BY_DEFAULT_TRAINER,
)
OF_OUR_TRAINER = dict.fromkeys(
    (
        *("MODEL.RELATION.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS", "MODEL.RELATION.TRAIN.BEST_METRIC"),
        "MODEL.RELATION.TRAIN.COMPILE",
    ),
    "Only `relation-det train` honours it",
)


@cache
def _detectron2s_defaults() -> dict[str, Any]:
    return flattened(get_cfg())


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def refuse_unused(cfg: CfgNode, fixes: Mapping[str, str]) -> None:
    """Each key that starts as one of `fixes` must have its default; for ours, that is empty."""
    defaults = UPSTREAM_KEYS | _detectron2s_defaults()
    for key, value in flattened(cfg).items():
        fix = next((fix for start, fix in fixes.items() if key.startswith(start)), None)
        is_set = (
            _plain(value) != _plain(defaults[key]) if key in defaults else key in fixes and value
        )
        if fix and is_set:
            raise InputError(f"{key} is {value!r}, which would have no effect. {fix}.")


def refuse_other_models_keys(cfg: CfgNode) -> None:
    """A subclass may read any of them."""
    if cfg.MODEL.META_ARCHITECTURE in PAPERS:
        refuse_unused(cfg, OF_OTHER_MODELS)
    lacking = [key for key in UPSTREAM_KEYS if key not in _detectron2s_defaults()]
    refuse_unused(cfg, dict.fromkeys(lacking, "It needs a later Detectron2 than this one"))
