"""How much a figure depends on the choice of test images."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array
from relation_det.utils.errors import InputError

MIN_RESAMPLES, MAX_RESAMPLES = 20, 100_000
PERCENTILES = (2.5, 50, 97.5)


def require_resamples(resamples: int) -> None:
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES:
        raise InputError(f"use {MIN_RESAMPLES} to {MAX_RESAMPLES:,} resamples, not {resamples}.")


def intervals(
    outcomes: Sequence[Any], resamples: int, seed: int = 0, baseline: Sequence[Any] = ()
) -> dict[str, dict[str, float]]:
    """Each metric's `value` and its 95% interval (`low`, `high`) over images.

    With the outcomes of a `baseline` on the same ground truth, of the difference from it. Both are
    scored on the same resamples, so that the difficulty of the images cancels out.
    """

    def figures(copies: Array) -> dict[str, float]:
        result = {name: v for one in outcomes for name, v in one.metrics(copies).items()}
        for other in baseline:
            result |= {name: result[name] - v for name, v in other.metrics(copies).items()}
        return result

    images = len(outcomes[0].truth.image_ids)
    random = np.random.default_rng(seed)
    samples = defaultdict(list)
    for _ in range(resamples):
        copies = np.bincount(random.integers(images, size=images), minlength=images)
        for name, value in figures(copies).items():
            samples[name].append(value)
    result = {}
    for name, value in figures(np.ones(images, int)).items():
        if samples[name]:
            low, median, high = np.percentile(samples[name], PERCENTILES)
            # A resample holds only 63% of the images, which lifts the AP of small classes by
            # several points. So the resamples give the spread, and the real figure the centre.
            ends = np.clip(value + np.array([low, high]) - median, -100 if baseline else 0, 100)
            result[name] = {"value": value, "low": float(ends[0]), "high": float(ends[1])}
    return result
