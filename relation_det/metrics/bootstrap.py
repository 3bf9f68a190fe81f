"""How much a figure depends on the choice of test images."""

from collections import defaultdict

import numpy as np

from relation_det.metrics.evaluation import metrics_of
from relation_det.metrics.protocols import Outcome
from relation_det.utils.errors import InputError

MIN_RESAMPLES, MAX_RESAMPLES = 20, 100_000
PERCENTILES = (2.5, 50, 97.5)


def intervals(
    outcome: Outcome, resamples: int, seed: int = 0, baseline: Outcome | None = None
) -> dict[str, dict[str, float]]:
    """Each metric's `value` and its 95% interval (`low`, `high`) over images.

    With a `baseline` on the same ground truth, of the difference from it. Both are scored on the
    same resamples, so that the difficulty of the images cancels out.
    """
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES:
        raise InputError(f"use {MIN_RESAMPLES} to {MAX_RESAMPLES:,} resamples, not {resamples}.")
    images = len(outcome.truth.image_ids)
    random = np.random.default_rng(seed)
    samples = defaultdict(list)
    for _ in range(resamples):
        copies = np.bincount(random.integers(images, size=images), minlength=images)
        subtracted = baseline.metrics(copies) if baseline else {}
        for name, value in outcome.metrics(copies).items():
            samples[name].append(value - subtracted.get(name, 0))
    subtracted = metrics_of(baseline) if baseline else {}
    result = {}
    for name, value in metrics_of(outcome).items():
        if samples[name]:
            value -= subtracted.get(name, 0)
            low, median, high = np.percentile(samples[name], PERCENTILES)
            # A resample holds only 63% of the images, which lifts the AP of small classes by
            # several points. So the resamples give the spread, and the real figure the centre.
            ends = np.clip(value + np.array([low, high]) - median, -100 if baseline else 0, 100)
            result[name] = {"value": value, "low": float(ends[0]), "high": float(ends[1])}
    return result
