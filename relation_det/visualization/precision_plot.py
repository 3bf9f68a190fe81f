"""The plot of a report's precision section."""

import io
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

PREDICATES_SHOWN = 9
_NAMES = {"P": "precision", "R": "recall", "F1": "F1"}


def precision_plot(section: Mapping[str, Any], format: str) -> bytes:
    """Precision, recall and F1 by threshold; and the most frequent predicates' curves."""
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    pooled, threshold = section["curve"], section["threshold"]
    for key, name in _NAMES.items():
        left.plot(pooled["threshold"], pooled[key], ".-", markersize=3, label=name)
    left.axvline(threshold, color="gray", linestyle=":", label=f"threshold {threshold}")
    if pooled["threshold"] and pooled["threshold"][0] > 100 * pooled["threshold"][-1] > 0:
        left.set_xscale("log")
    left.set(title="All predicates", xlabel="threshold", ylabel="%", ylim=(0, 102))
    left.legend()

    everything = {"predicate": "all", "AP": section["metrics"]["precision/AP"], "curve": pooled}
    frequent = sorted(section["per_predicate"], key=lambda row: -row["relations"])
    rows = [everything, *frequent[:PREDICATES_SHOWN]]
    lines = [right.plot(row["curve"]["R"], row["curve"]["P"], ".-", ms=3)[0] for row in rows]
    lines[0].set(color="black", linewidth=2.5, zorder=3)
    right.set(title="The most frequent predicates", xlim=(0, 102), ylim=(0, 102))
    right.set(xlabel="recall, %", ylabel="precision, %")
    labels = [f"{row['predicate'][:30]}: {row['AP']:.1f}" for row in rows]
    legend = right.legend(lines, labels, title="AP", loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)  # a "$" in a name stays text
    for axes in left, right:
        axes.grid(alpha=0.3)
    figure.supxlabel("Where true relations are unlabelled, precision is a lower bound.", size=9)
    file = io.BytesIO()
    figure.savefig(file, format=format)
    return file.getvalue()
