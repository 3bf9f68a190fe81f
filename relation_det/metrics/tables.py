"""Figures laid out for a terminal or a log."""

from collections.abc import Mapping

from tabulate import tabulate


def metrics_table(metrics: Mapping[str, float]) -> str:
    """One column for each last part of the names (R@50, rare), one row for the rest."""
    rows: dict[str, dict[str, float | str]] = {}
    for name, value in metrics.items():
        setting, _, column = name.rpartition("/")
        rows.setdefault(setting, {"": setting})[column] = value
    return tabulate(list(rows.values()), headers="keys", floatfmt=".2f")
