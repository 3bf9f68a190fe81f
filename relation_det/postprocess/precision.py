"""Which score gives which precision, as measured on labelled photos."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.truth import match_relations
from relation_det.utils.errors import InputError
from relation_det.utils.names import predicate_key

STEPS = 100
LABELS_FOR_OWN_CURVE = 30
LEAST_SAMPLE = 20  # hits count as if among so many, since a lucky few show nothing

type Curve = list[float]
"""The least score for a precision of 0.01, 0.02, and so on, as far as any score reaches one."""
_AtEachStep = Annotated[list[float], msgspec.Meta(min_length=STEPS + 1, max_length=STEPS + 1)]


class PrecisionCurves(msgspec.Struct, frozen=True):
    images: int
    by_predicate: dict[str, Curve]
    pooled: Curve  # of the other predicates; or of all, if even together those have few labels
    best: float  # the precision that gave the best F1
    # What asking for 0, 0.01, ... 1 gave: the share of the labels found, and relations an image.
    recalls: _AtEachStep
    kept: _AtEachStep

    def precision(self, predicate: str, score: float) -> float:
        """The highest that one can ask for, and still get a relation with this score."""
        return bisect_right(self.by_predicate.get(predicate, self.pooled), score) / STEPS

    def describe(self, precision: float, boxes_are_given: bool) -> str:
        at, best = step_of(precision), step_of(self.best)
        most = max(map(len, [self.pooled, *self.by_predicate.values()]))
        where = f"on {self.images:,} labelled images" + " with their true boxes" * boxes_are_given
        if at > most:
            return (
                f"Precision {precision:g}: {where} no relation reached it, so graphs will hold "
                f"only entities. The highest is {most / STEPS:g}."
            )
        other = f" The best F1, at {self.best:g}, had {self.recalls[best]:.0%}."
        return (
            f"Precision {precision:g}{' (the best F1)' * (at == best)}: {where} it kept "
            f"{self.kept[at]:.1f} relations an image, at a recall of {self.recalls[at]:.0%}."
        ) + other * (at != best)


def step_of(precision: float) -> int:
    return int(np.ceil(round(precision * STEPS, 6)))


def kind_of(boxes_are_given: bool) -> str:
    """The key in a checkpoint's calibration."""
    return "given" if boxes_are_given else "detected"


def read_curves(calibration: Mapping[str, Any], boxes_are_given: bool) -> PrecisionCurves | None:
    try:
        return msgspec.convert(calibration.get(kind_of(boxes_are_given)), PrecisionCurves | None)
    except msgspec.ValidationError as error:
        raise InputError(
            f"the model's precision curves are damaged: {error}. Run `relation-det calibrate`."
        ) from None


class Tally(NamedTuple):
    """One image's ranked relations, against its labels."""

    predicates: list[str]
    scores: list[float]
    hits: list[bool]
    true_predicates: list[str]

    @classmethod
    def of(cls, ranked: SceneGraph, truth: SceneGraph) -> "Tally":
        return cls(
            [each.predicate for each in ranked],
            [each.score for each in ranked],
            [hit is not None for hit in match_relations(ranked, truth)],
            [each.predicate for each in truth],
        )


def fit_curves(tallies: Sequence[Tally]) -> PrecisionCurves | None:
    """None if no relation is right, since that says nothing of any threshold."""
    predicates, scores, hits, labels = (
        np.array([value for tally in tallies for value in tally[field]]) for field in range(4)
    )
    if not hits.any():
        return None
    counts = Counter(map(predicate_key, labels.tolist()))
    names = np.unique(predicates).tolist()
    own = [name for name in names if counts[predicate_key(name)] >= LABELS_FOR_OWN_CURVE]
    groups = [*(predicates == name for name in own), ~np.isin(predicates, own)]
    curves = [_fit_curve(scores[group], hits[group]) for group in groups]
    pooled_labels = sum(count for count in counts.values() if count < LABELS_FOR_OWN_CURVE)
    if pooled_labels < LABELS_FOR_OWN_CURVE:
        curves[-1] = _fit_curve(scores, hits)

    steps = np.zeros(len(scores), int)
    for group, curve in zip(groups, curves, strict=True):
        steps[group] = np.searchsorted(curve, scores[group], "right")
    kept, right = (
        np.bincount(some, minlength=STEPS + 1)[::-1].cumsum()[::-1] for some in (steps, steps[hits])
    )
    best = STEPS - int((right / (kept + len(labels)))[::-1].argmax())
    return PrecisionCurves(
        len(tallies),
        dict(zip(own, curves, strict=False)),
        curves[-1],
        best / STEPS,
        (right / len(labels)).round(4).tolist(),
        (kept / len(tallies)).round(2).tolist(),
    )


def _fit_curve(scores: np.ndarray, hits: np.ndarray) -> Curve:
    order = np.argsort(-scores, kind="stable")
    scores, right = scores[order], hits[order].cumsum()
    # No threshold parts equal scores, and none gains from lying below the last hit.
    ends = np.flatnonzero(np.diff(scores, append=-1))
    ends = ends[np.diff(right[ends], prepend=0) > 0]
    halfway_to_next = (scores + np.append(scores[1:], 0)) / 2
    thresholds, right, kept = halfway_to_next[ends], right[ends], ends + 1
    reached, curve = right / np.maximum(kept, LEAST_SAMPLE), []
    for precision in np.arange(1, STEPS + 1) / STEPS:
        if not (reached >= precision).any():
            break
        # Good relations could carry a tail of bad ones. It ends where under half as many are right.
        gains = np.where(reached >= precision, right - kept * precision / 2, -np.inf)
        curve.append(thresholds[gains.argmax()])
    return np.maximum.accumulate(curve).tolist()
