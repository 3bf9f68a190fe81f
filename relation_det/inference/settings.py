"""Defaults and limits of prediction. Light to import, since the command's help shows them."""

import math

from relation_det.utils.errors import InputError

FPS = 5.0
MAX_RELATIONS = 10
# A model's scores may peak near 1 or near 0.02, so the default threshold follows each
# picture's best triplet. The floor keeps a picture with nothing in it empty.
SHARE_OF_BEST_SCORE, SCORE_FLOOR = 0.3, 0.01
# A weak triplet of a type that training never showed is nearly always nonsense.
UNSEEN_SCORE_FLOOR = 0.05


def check_settings(
    short_side: int | None, min_score: float | None, max_relations: int, fps: float | None
) -> None:
    for name, value, least, most in [
        ("the short side", short_side, 32, 2048),
        ("the least score", min_score, 0, 1),
        ("the number of relations", max_relations, 1, 200),
    ]:
        if value is not None and not least <= value <= most:
            raise InputError(f"{name} must be from {least} to {most}, not {value}.")
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"the frame rate must be above 0, not {fps}.")
