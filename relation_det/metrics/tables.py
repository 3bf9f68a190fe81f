"""Figures laid out for a terminal or a log."""

from collections.abc import Iterator, Mapping
from typing import Any

from tabulate import tabulate

from relation_det.metrics.failures import KINDS

ROWS_SHOWN = 10


def metrics_table(metrics: Mapping[str, float | str]) -> str:
    """One column for each last part of the names (R@50, rare), one row for the rest."""
    tables: dict[bool, dict[str, dict[str, float | str]]] = {}
    for name, value in metrics.items():
        setting, _, column = name.rpartition("/")
        rows = tables.setdefault(column.startswith("mR"), {})  # Side by side would be too wide.
        rows.setdefault(setting, {"": setting})[column] = value
    return "\n\n".join(_table(list(rows.values())) for rows in tables.values())


def report_text(report: Mapping[str, Any]) -> str:
    """The summary of what `analysis.analyze` returned."""
    return "\n\n".join(f"{title}\n{table}" for title, table in _sections(report))


def _table(rows: list[dict[str, Any]]) -> str:
    return tabulate(rows, headers="keys", floatfmt=".2f")


def _sections(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield f"Protocol {report['protocol']}, in percent", metrics_table(report["metrics"])
    if "intervals" in report:
        spans = {k: "{low:.2f} to {high:.2f}".format(**v) for k, v in report["intervals"].items()}
        yield "95% bootstrap intervals over images", metrics_table(spans)
    if "difference" in report:
        spans = {k: _difference(**v) for k, v in report["difference"].items()}
        yield (
            "Difference from the baseline (95% interval; * if it excludes 0)",
            metrics_table(spans),
        )
    if "box_ap" in report:
        overall = {name: value for name, value in report["box_ap"].items() if name != "per_class"}
        yield "Box AP of subjects and objects", _table([overall])
    if "failure_summary" in report:
        for role, title in ("predicate", "predicates"), ("object", "object classes"):
            rows = sorted(report[f"per_{role}"], key=lambda row: -row["relations"])[:ROWS_SHOWN]
            rows = [row | {role: _printable(row[role])} for row in rows]
            yield f"The most frequent {title}", _table(rows)
        summary = report["failure_summary"]
        rows = [{"kind": k, **v, "meaning": KINDS[k]} for k, v in summary["kinds"].items()]
        title = f"{summary['metric']} is {summary['recall']:.2f}. Fixing each failure would gain:"
        yield title, _table(rows)


def _difference(value: float, low: float, high: float) -> str:
    return f"{value:+.2f} ({low:+.2f}, {high:+.2f}){'' if low <= 0 <= high else '*'}"


def _printable(name: str) -> str:
    """A class name must not be able to send control codes to the terminal."""
    return name if name.isprintable() else repr(name)
