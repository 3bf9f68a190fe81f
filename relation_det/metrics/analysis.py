"""The figures, with whatever was asked for to explain them."""

from typing import Any

from relation_det.metrics.bootstrap import intervals
from relation_det.metrics.evaluation import metrics_of, score
from relation_det.metrics.failures import failure_kinds, list_failures, summarize_failures
from relation_det.metrics.ground_truth import read_ground_truth

DEFAULT_RESAMPLES = 1000


def analyze(
    protocol: str,
    ground_truth: Any,
    predictions: Any,
    *,
    explain: bool = False,
    box_ap: bool = False,
    bootstrap: int | None = None,
    baseline: Any = None,
    seed: int = 0,
) -> dict[str, Any]:
    """A JSON-ready report: `protocol`, `metrics`, and the sections that the options add.

    Args:
        explain: adds the `per_*` tables, `failure_summary` and `failures`.
        box_ap: adds `box_ap`.
        bootstrap: a number of resamples; adds `intervals`.
        baseline: other predictions; adds `difference`, these minus those, with paired intervals.
    """
    truth = read_ground_truth(ground_truth)
    outcome, columns = score(protocol, truth, predictions)
    report: dict[str, Any] = {"protocol": protocol, "metrics": metrics_of(outcome)}
    if baseline is not None:
        resamples = DEFAULT_RESAMPLES if bootstrap is None else bootstrap
        other = score(protocol, truth, baseline)[0]
        report["difference"] = intervals(outcome, resamples, seed, other)
    if bootstrap is not None:
        report["intervals"] = intervals(outcome, bootstrap, seed)
    if box_ap:
        from relation_det.metrics.box_ap import box_ap as entity_ap

        report["box_ap"] = entity_ap(truth, columns.pairs)
    if explain:
        kinds = failure_kinds(outcome, columns)
        report |= outcome.tables()
        report["failure_summary"] = summarize_failures(outcome, kinds)
        report["failures"] = list_failures(outcome, kinds)
    return report
