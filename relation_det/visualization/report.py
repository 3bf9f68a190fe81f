"""The report page. It opens from disk, and loads a clip's details only when it is shown."""

from collections import Counter
from dataclasses import dataclass, field

import jinja2

from relation_det.metrics.failures import KINDS
from relation_det.postprocess.graph_builder import Threshold
from relation_det.visualization.picture import PALETTE, SMALL_SHARE


@dataclass
class Entry:
    """A photo or video in the page's list. Its details are in `page/<number>.js`."""

    number: int
    name: str
    is_video: bool
    # What to call each file made from it, and its path from the page.
    links: dict[str, str] = field(default_factory=dict)
    # For searching: each type of triplet or entity, and the highest threshold at which it shows.
    levels: dict[tuple[str, ...], float] = field(default_factory=dict)
    # How many ground-truth relations were found, and how many had each kind of failure.
    outcomes: Counter[str] = field(default_factory=Counter)
    alerts: Counter[str] = field(default_factory=Counter)  # by rule

    def shows(self, names: tuple[str, ...], level: float) -> None:
        self.levels[names] = max(self.levels.get(names, 0), level)


def render_report(entries: list[Entry], notes: list[str], threshold: Threshold) -> str:
    """The page's HTML. `notes` say what was skipped or cut short."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    types: dict[tuple[str, ...], int] = {}

    def with_numbered_types(entry: Entry) -> dict:
        levels = [
            (types.setdefault(names, len(types)), round(level, 4))
            for names, level in entry.levels.items()
        ]
        return vars(entry) | {"levels": levels}

    curves = threshold.curves if threshold.measure == "precision" else None
    data = {
        "entries": list(map(with_numbered_types, entries)),
        "types": list(types),
        "measure": threshold.measure,
        "least": threshold.least,
        "max_relations": threshold.max_relations,
        "least_confidence": threshold.least_confidence,
        "recalls": curves.recalls if curves else [],
        "palette": [f"rgb{colour}" for colour in PALETTE],
        "small_share": SMALL_SHARE,
    }
    page = environment.get_template("report.html")
    return page.render(data=data, notes=notes, failures=KINDS, meaning=threshold.meaning)
