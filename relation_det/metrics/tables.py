"""Figures laid out for a terminal, a log or a paper."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from tabulate import tabulate

from relation_det.metrics import failures, false_positives

ROWS_SHOWN = 10
TABLE_FORMATS = {".md": "pipe", ".csv": "csv", ".tex": "latex_booktabs"}


def metrics_table(metrics: Mapping[str, float | str]) -> str:
    """One column for each last part of the names (R@50, rare), one row for the rest."""
    tables: dict[tuple[bool, bool], dict[str, dict[str, float | str]]] = {}
    for name, value in metrics.items():
        setting, _, column = name.rpartition("/")
        # Side by side would be too wide.
        rows = tables.setdefault((column.startswith("mR"), setting == "precision"), {})
        rows.setdefault(setting, {"": setting})[column] = value
    return "\n\n".join(_table(list(rows.values())) for rows in tables.values())


def modes_table(by_mode: Mapping[str, Mapping[str, float]], format: str = "simple") -> str:
    """All the metrics of several modes. `format` is "csv", or one of tabulate's."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for mode, metrics in by_mode.items():
        for name, value in metrics.items():
            setting, _, column = name.rpartition("/")
            rows.setdefault((mode, setting), {"mode": mode, "setting": setting})[column] = value
    if format != "csv":
        return tabulate(list(rows.values()), headers="keys", floatfmt=".2f", tablefmt=format)
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(key for row in rows.values() for key in row))
    writer.writeheader()
    writer.writerows(rows.values())
    return text.getvalue()


def report_text(report: Mapping[str, Any], heading: str | None = None) -> str:
    """The summary of what `analysis.analyze` returned."""
    mode = "" if report["mode"] == "sgdet" else f" ({report['mode']})"
    heading = heading or f"Protocol {report['protocol']}{mode}, in percent"
    sections = (heading, metrics_table(report["metrics"])), *_details(report)
    return "\n\n".join(f"{title}\n{table}" for title, table in sections)


def _table(rows: list[dict[str, Any]], floatfmt: Any = ".2f") -> str:
    return tabulate(rows, headers="keys", floatfmt=floatfmt)


def _details(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "precision" in report:
        yield from _precision(report["precision"])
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
            yield f"The most frequent {title}", _most_frequent(report[f"per_{role}"], role)
        summary = report["failure_summary"]
        title = f"{summary['metric']} is {summary['recall']:.2f}. Fixing each failure would gain:"
        yield title, _kinds(summary["kinds"], failures.KINDS)


def _precision(section: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    at, metrics = f"at a threshold of {section['threshold']}", section["metrics"]
    yield (
        f"Precision {at}. Where true relations are unlabelled, it is a lower bound",
        metrics_table(metrics),
    )
    yield "By threshold", _table(section["by_threshold"], ("", "", ".2f", ".2f", ".2f"))
    rows = [
        {key: value for key, value in row.items() if key not in ("threshold", "curve")}
        for row in section["per_predicate"]
    ]
    yield f"The most frequent predicates, {at}", _most_frequent(rows, "predicate")
    yield (
        f"False positives {at}. Without each kind, precision would gain:",
        _kinds(section["false_positives"], false_positives.KINDS),
    )


def _most_frequent(rows: list[dict[str, Any]], role: str) -> str:
    rows = sorted(rows, key=lambda row: -row["relations"])[:ROWS_SHOWN]
    return _table([row | {role: _printable(row[role])} for row in rows])


def _kinds(kinds: Mapping[str, Any], meanings: Mapping[str, str]) -> str:
    return _table([{"kind": k, **v, "meaning": meanings[k]} for k, v in kinds.items()])


def _difference(value: float, low: float, high: float) -> str:
    return f"{value:+.2f} ({low:+.2f}, {high:+.2f}){'' if low <= 0 <= high else '*'}"


def _printable(name: str) -> str:
    """A class name must not be able to send control codes to the terminal."""
    return name if name.isprintable() else repr(name)
