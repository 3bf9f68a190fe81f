"""A run goes on only with the data and the model that its checkpoint was made with."""

import logging
import math

from detectron2.config import CfgNode

from relation_det.config.changes import BEST_SCORE_KEYS, SAFE_TO_RESUME, changes, refuse_changes
from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.provenance import Provenance

logger = logging.getLogger(__name__)
_START_ANEW = "choose another OUTPUT_DIR; MODEL.WEIGHTS can name this run's model to start from."


def check_resumable(
    stored: Checkpoint, before: CfgNode, cfg: CfgNode, vocabulary: Vocabulary, data: Provenance
) -> None:
    """`before` is the checkpoint's config; `vocabulary` and `data` are those of DATASETS.TRAIN."""
    folder, changed = cfg.OUTPUT_DIR, changes(before, cfg)
    if difference := _difference_in_data(stored, vocabulary, data):
        raise InputError(
            f"{folder}: this run was started with other {difference} than DATASETS.TRAIN has now. "
            f"Give the same data, or {_START_ANEW}"
        )
    fixed = ["SOLVER.IMS_PER_BATCH"]  # the order of the data follows from it
    if math.isfinite(stored.training["best"]):
        fixed += BEST_SCORE_KEYS
    if cfg.MODEL.BACKBONE.NAME == "build_frozen_trunk":  # which also trains at the test size
        fixed += ["INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"]
    unsafe = [key for key in changed if key in fixed or not key.startswith(SAFE_TO_RESUME)]
    refuse_changes(changed, unsafe, folder, f"To resume, set that back. Otherwise {_START_ANEW}")
    if (steps := stored.training["steps"]) > cfg.SOLVER.MAX_ITER:
        raise InputError(
            f"{folder}: this run has made {steps} steps, and the schedule now ends at "
            f"{cfg.SOLVER.MAX_ITER}. Raise SOLVER.MAX_ITER, or {_START_ANEW}"
        )
    logger.info("Resuming after step %d of %d.", steps, cfg.SOLVER.MAX_ITER)


def _difference_in_data(stored: Checkpoint, vocabulary: Vocabulary, data: Provenance) -> str:
    old = stored.vocabulary
    if (old.thing_classes, old.predicate_classes) != (
        vocabulary.thing_classes,
        vocabulary.predicate_classes,
    ):
        return "classes"
    if old.triplet_counts != vocabulary.triplet_counts:
        return "relations"
    if stored.training.get("data", data.datasets) != data.datasets:
        return "photos or boxes"
    return ""
