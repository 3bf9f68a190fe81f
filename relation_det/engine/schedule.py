"""How many steps a run takes."""

import math

from detectron2.config import CfgNode
from detectron2.utils import comm

from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.utils.names import predicates_by_name
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.sources import stored_vocabulary

NEW_PREDICATE_EPOCHS = 25  # more only learns a small dataset by heart


def settle_schedule(
    cfg: CfgNode, vocabulary: Vocabulary, pictures: int, resumed: Checkpoint | None = None
) -> None:
    """Turn a schedule in epochs into steps, and drop what lies beyond its end."""
    solver, epochs = cfg.SOLVER, cfg.MODEL.RELATION.TRAIN.EPOCHS
    if comm.get_world_size() > solver.IMS_PER_BATCH:
        raise InputError(
            f"SOLVER.IMS_PER_BATCH must be at least {comm.get_world_size()}, one a process."
        )
    if not solver.MAX_ITER:
        if epochs <= 0:
            raise InputError(
                "the schedule is empty. Set SOLVER.MAX_ITER or MODEL.RELATION.TRAIN.EPOCHS."
            )
        keys, steps_per_epoch = cfg.MODEL.RELATION.TRAIN, pictures / solver.IMS_PER_BATCH
        least = max(keys.LEAST_STEPS, steps_for_new_predicates(cfg, vocabulary, pictures, resumed))
        solver.MAX_ITER = max(math.ceil(epochs * steps_per_epoch), least)
        drops = [math.ceil(epoch * steps_per_epoch) for epoch in keys.LR_DROP_EPOCHS]
        solver.STEPS = solver.STEPS or drops
    # A drop at or after the end does nothing, and fvcore's scheduler fails on it.
    solver.STEPS = tuple(sorted({step for step in solver.STEPS if 0 < step < solver.MAX_ITER}))


def steps_for_new_predicates(
    cfg: CfgNode, vocabulary: Vocabulary, pictures: int, resumed: Checkpoint | None
) -> int:
    """A given-box model needs long for a new predicate, but overfits on those that it knows."""
    keys = cfg.MODEL.RELATION.GIVEN_BOXES
    if not keys.ENABLED:
        return 0
    most = NEW_PREDICATE_EPOCHS * pictures // cfg.SOLVER.IMS_PER_BATCH
    steps = min(keys.NEW_PREDICATE_STEPS, most)
    if resumed:  # whose first weights may be gone
        is_new = resumed.config["SOLVER"]["MAX_ITER"] >= steps
    else:
        start = stored_vocabulary(cfg.MODEL.WEIGHTS)
        used = sorted({vocabulary.predicate_classes[row[1]] for row in vocabulary.triplet_counts})
        is_new = not start or None in predicates_by_name(used, start.predicate_classes)
    return steps if is_new else 0
