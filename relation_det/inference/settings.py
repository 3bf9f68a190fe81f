"""Defaults and limits of prediction. Light to import, since the command's help shows them."""

import math

from relation_det.utils.errors import InputError

FPS = 5.0
MODES = "predcls", "sgcls"


def check_settings(
    short_side: int | None,
    min_score: float | None,
    max_relations: int | None,
    fps: float | None,
    detector_min_score: float | None = None,
    mode: str | None = None,
    precision: float | None = None,
) -> None:
    for name, value, least, most in [
        ("the short side", short_side, 32, 2048),
        ("the precision", precision, 0, 1),
        ("the least score", min_score, 0, 1),
        ("the least score of a box", detector_min_score, 0, 1),
        ("the number of relations", max_relations, 1, 1000),
    ]:
        if value is not None and not least <= value <= most:
            raise InputError(f"{name} must be from {least} to {most}, not {value}.")
    if precision is not None and min_score is not None:
        raise InputError("give a precision or a least score, not both.")
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"the frame rate must be above 0, not {fps}.")
    if mode is not None and mode.lower() not in MODES:
        raise InputError(f"the mode must be {' or '.join(MODES)}, not {mode!r}.")
