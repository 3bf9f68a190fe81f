"""The report page. It opens from disk, and loads a clip's details only when it is shown."""

from collections import Counter
from dataclasses import dataclass, field

import jinja2

from relation_det.metrics.failures import KINDS
from relation_det.visualization.picture import PALETTE


@dataclass
class Entry:
    """A photo or video in the page's list. Its details are in `page/<number>.js`."""

    number: int
    name: str
    is_video: bool
    # What to call each file made from it, and its path from the page.
    links: dict[str, str] = field(default_factory=dict)
    # The best score of each type of triplet, for searching.
    triplets: dict[str, float] = field(default_factory=dict)
    # How many ground-truth relations were found, and how many had each kind of failure.
    outcomes: Counter[str] = field(default_factory=Counter)


def render_report(entries: list[Entry], notes: list[str]) -> str:
    """The page's HTML. `notes` say what was skipped or cut short."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"sort_keys": False}
    data = {
        "entries": [vars(entry) for entry in entries],
        "failures": KINDS,
        "palette": [f"rgb{colour}" for colour in PALETTE],
    }
    return environment.get_template("report.html").render(data=data, notes=notes)
