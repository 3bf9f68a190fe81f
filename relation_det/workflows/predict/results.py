"""Hands each prediction, and the intervals and alerts that it ends, to every output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from relation_det.inference.alerts import Alert, AlertFinder
from relation_det.inference.inputs import Clip
from relation_det.inference.prediction import Prediction
from relation_det.inference.tracking import Interval, IntervalFinder
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.row_maker import RowMaker
from relation_det.postprocess.rules import Rule
from relation_det.utils.files import printable
from relation_det.workflows.predict.data_files import DataFiles
from relation_det.workflows.predict.page_files import PageFiles


@dataclass
class Summary:
    main_file: Path  # the page, or else the predictions
    photos: int = 0
    frames: int = 0
    last_graph: SceneGraph | None = None
    # Why each unreadable file was skipped.
    skipped: list[str] = field(default_factory=list)
    alerts: dict[str, int] = field(default_factory=dict)  # by rule

    def __str__(self) -> str:
        counts = {
            "photo": self.photos,
            "video frame": self.frames,
            "skipped or damaged file": len(self.skipped),
        }
        lines = [str(self.last_graph)] if (self.photos, self.frames) == (1, 0) else []
        lines += [f"{_counted(count, 'alert')} for {rule!r}" for rule, count in self.alerts.items()]
        done = ", ".join(_counted(count, name) for name, count in counts.items() if count)
        return "\n".join([*lines, f"{done}: see {printable(self.main_file)}"])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Results:
    """Takes a run's predictions in order, and counts them in `summary`."""

    def __init__(
        self,
        summary: Summary,
        row_maker: RowMaker,
        data: DataFiles,
        page: PageFiles | None,
        rules: Sequence[Rule],
        alert_seconds: float,
    ) -> None:
        self._summary, self._row_maker, self._data, self._page = summary, row_maker, data, page
        self._rules, self._alert_seconds = rules, alert_seconds
        summary.alerts = dict.fromkeys(map(str, rules), 0)
        self._clip: Clip | None = None

    def add(self, prediction: Prediction, maps: dict[str, Any] | None) -> None:
        clip, graph, record = prediction.clip, prediction.graph, prediction.frame.record
        if clip is not self._clip:
            self.close()
            self._clip, self._intervals = clip, IntervalFinder()
            seconds = self._alert_seconds if clip.is_video else 0
            self._alerts = [AlertFinder(rule, seconds) for rule in self._rules]
        summary = self._summary
        image_id = record["image_id"] if record else summary.photos + summary.frames + 1
        is_sampled = clip.is_video and not record
        rows = [] if clip.live else self._row_maker.rows(prediction.relations, image_id, is_sampled)
        self._data.add(prediction, image_id, rows)
        if self._page:
            self._page.add(prediction, rows, maps)
        summary.frames += clip.is_video
        summary.photos += not clip.is_video
        summary.last_graph = graph

        changes = [finder.add(graph) for finder in self._alerts]
        if live := clip.live:
            for alert in (alert for change in changes for alert in change.began):
                print(f"{live.clock(alert.start or 0)} alert {alert.triplet}", flush=True)
        intervals = self._intervals.add(graph) if clip.is_video else []
        self._add_ended(clip, intervals, [alert for change in changes for alert in change.ended])

    def close(self) -> None:
        """Ends the intervals and alerts that are still going on. More frames may follow."""
        clip, self._clip = self._clip, None
        if clip:
            alerts = [alert for finder in self._alerts for alert in finder.close()]
            self._add_ended(clip, self._intervals.close(), alerts)

    def _add_ended(self, clip: Clip, intervals: list[Interval], alerts: list[Alert]) -> None:
        self._data.add_ended(clip, intervals, alerts)
        if self._page:
            self._page.add_ended(intervals, alerts)
        for alert in alerts:
            self._summary.alerts[alert.rule] += 1
            if clip.live:
                end = alert.end or 0
                lasted = f"after {end - (alert.start or 0):.1f} s"
                print(f"{clip.live.clock(end)} ended {alert.triplet} {lasted}", flush=True)
