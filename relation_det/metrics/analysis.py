"""The figures, with whatever was asked for to explain them."""

from dataclasses import dataclass
from typing import Any

from relation_det.metrics.bootstrap import intervals, require_resamples
from relation_det.metrics.curves import AtThreshold, Matches
from relation_det.metrics.evaluation import Task, metrics_of
from relation_det.metrics.failures import failure_kinds, list_failures, summarize_failures
from relation_det.metrics.false_positives import FalsePositives
from relation_det.metrics.predictions import Predictions
from relation_det.metrics.thinning import Keep
from relation_det.utils.errors import InputError

DEFAULT_RESAMPLES = 1000


def analyze(
    protocol: str, ground_truth: Any, predictions: Any, mode: str = "sgdet", **details: Any
) -> dict[str, Any]:
    """A JSON-ready report: `protocol`, `mode`, `metrics`, and what the `Details` add."""
    wanted = Details(**details)
    task = Task(protocol, ground_truth, mode, wanted.keep)
    return wanted.report(task, task.read(predictions))


@dataclass(frozen=True)
class Details:
    """
    Args:
        explain: adds the `per_*` tables, `failure_summary` and `failures`.
        box_ap: adds `box_ap`.
        precision: adds `precision`; with `explain`, also `false_positives`.
        threshold: the score at which to give precision, in place of that with the best F1.
        bootstrap: a number of resamples; adds `intervals`.
        baseline: other predictions; adds `difference`, these minus those, with paired intervals.
    """

    explain: bool = False
    box_ap: bool = False
    precision: bool = False
    threshold: float | None = None
    bootstrap: int | None = None
    baseline: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.bootstrap is not None:
            require_resamples(self.bootstrap)
        if self.threshold is not None and not 0 <= self.threshold < float("inf"):
            raise InputError(f"the threshold is a score, from 0 up, and not {self.threshold}.")

    @property
    def keep(self) -> Keep:
        return "pairs" if self.explain or self.box_ap else "best"

    def report(self, task: Task, predictions: Predictions) -> dict[str, Any]:
        outcome, *precision = outcomes = self._outcomes(task, predictions)
        report: dict[str, Any] = {"protocol": task.name, "mode": task.rules.mode}
        report["metrics"] = metrics_of(outcome)
        if self.baseline is not None:
            others = self._outcomes(task, task.read(self.baseline))
            resamples = self.bootstrap or DEFAULT_RESAMPLES
            report["difference"] = intervals(outcomes, resamples, self.seed, others)
        if self.bootstrap is not None:
            report["intervals"] = intervals(outcomes, self.bootstrap, self.seed)
        if self.box_ap:
            from relation_det.metrics.box_ap import box_ap

            report["box_ap"] = box_ap(task.truth, predictions.pairs)
        if self.explain:
            kinds = failure_kinds(outcome, task.competing(predictions))
            report |= outcome.tables()
            report["failure_summary"] = summarize_failures(outcome, kinds)
            report["failures"] = list_failures(outcome, kinds)
        for kept in precision:
            false = FalsePositives(kept, predictions)
            report["precision"] = kept.summary() | {"false_positives": false.summary()}
            if self.explain:
                report["false_positives"] = false.listed()
        return report

    def _outcomes(self, task: Task, predictions: Predictions) -> list[Any]:
        outcomes: list[Any] = [task.score(predictions)]
        if self.precision or self.threshold is not None:
            outcomes.append(AtThreshold(Matches.of(task.truth, predictions), self.threshold))
        return outcomes
