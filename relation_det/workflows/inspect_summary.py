"""A dataset's counts, balance and problems, as plain data and as text."""

from collections import Counter
from typing import Any

from tabulate import tabulate

from relation_det.data.dataset import Problem, RelationDataset, triplet_types

Summary = dict[str, Any]
_COMMONEST, _RAREST, _EXAMPLES, _BAR = 10, 5, 3, 30


def summarise(name: str, dataset: RelationDataset, problems: list[Problem]) -> Summary:
    """`counts`; `classes`, `predicates` and `triplets`, commonest first; `problems` by kind."""
    records, things, predicates = dataset.records, dataset.thing_classes, dataset.predicate_classes
    boxes = Counter(box["category_id"] for record in records for box in record["annotations"])
    types = Counter(triplet for record in records for triplet in triplet_types(record))
    uses: Counter[int] = Counter()
    for (_, predicate, _), count in types.items():
        uses[predicate] += count
    counts = {
        "images": len(records),
        "images without relations": sum(not record["relations"] for record in records),
        "boxes": boxes.total(),
        "relations": types.total(),
        "object classes": len(things),
        "predicates": len(predicates),
        "triplet types": len(types),
    }
    if videos := {record["video_id"] for record in records if "video_id" in record}:
        counts["videos"] = len(videos)
    for mark in "rare", "unseen":
        if marked := {t[:3] for t in dataset.triplet_classes if getattr(t, mark)}:
            counts[f"{mark} triplet types"] = len(marked)
            counts[f"{mark} relations"] = sum(types[triplet] for triplet in marked)

    kinds: dict[tuple[str, bool], list[str]] = {}
    for problem in problems:
        kinds.setdefault((problem.kind, problem.fatal), []).append(problem.message)
    return {
        "dataset": name,
        "protocol": dataset.protocol,
        "counts": counts,
        "classes": _ranked([(thing, boxes[at]) for at, thing in enumerate(things)]),
        "predicates": _ranked([(predicate, uses[at]) for at, predicate in enumerate(predicates)]),
        "triplets": _ranked(
            [(f"{things[s]} - {predicates[p]} - {things[o]}", n) for (s, p, o), n in types.items()]
        ),
        "problems": [
            {"kind": kind, "fatal": fatal, "count": len(messages), "messages": messages}
            for (kind, fatal), messages in kinds.items()
        ],
    }


def summary_text(summary: Summary) -> str:
    counts = [(name, f"{count:,}") for name, count in summary["counts"].items()]
    parts = [
        _printable(f"{summary['dataset']} (protocol {summary['protocol']})"),
        _table(counts),
        _balance("Boxes per class", summary["classes"]),
        _balance("Relations per predicate", summary["predicates"]),
        *(_problem_text(problem) for problem in summary["problems"]),
    ]
    if not summary["problems"]:
        parts.append("No problems found.")
    return "\n\n".join(filter(None, parts))


def _ranked(counts: list[tuple[str, int]]) -> list[dict[str, Any]]:
    return [{"name": name, "count": n} for name, n in sorted(counts, key=lambda row: -row[1])]


def _balance(title: str, rows: list[dict[str, Any]]) -> str:
    if not rows:
        return ""
    most = rows[0]["count"] or 1
    lines = [
        (_printable(row["name"]), f"{row['count']:,}", "#" * round(_BAR * row["count"] / most))
        for row in rows
    ]
    if (hidden := len(lines) - _COMMONEST - _RAREST) > 1:
        lines[_COMMONEST:-_RAREST] = [(f"({hidden:,} more)", "", "")]
    unused = sum(not row["count"] for row in rows)
    return f"{title}{f' ({unused:,} never used)' if unused else ''}\n{_table(lines)}"


def _problem_text(problem: dict[str, Any]) -> str:
    label = "Problem (stops training)" if problem["fatal"] else "Note"
    lines = [f"{label}: {problem['kind']} ({problem['count']:,})"]
    lines += [f"  {_printable(message)}" for message in problem["messages"][:_EXAMPLES]]
    if problem["count"] > _EXAMPLES:
        lines.append(f"  and {problem['count'] - _EXAMPLES:,} more")
    return "\n".join(lines)


def _table(rows: list[Any]) -> str:
    table = tabulate(rows, tablefmt="plain", colalign=("left", "right"), disable_numparse=True)
    return "\n".join(f"  {line}" for line in table.splitlines())


def _printable(text: str) -> str:
    """A name from a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
