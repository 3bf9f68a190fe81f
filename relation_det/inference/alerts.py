"""The intervals of a video in which a rule holds."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from relation_det.inference.tracking import Interval, OpenIntervals, moment_of, triplet_of
from relation_det.postprocess.clock import GAP_STEPS, Clock
from relation_det.postprocess.graph import Box, Match, SceneGraph
from relation_det.postprocess.rules import Rule
from relation_det.utils.errors import InputError


@dataclass
class Alert(Interval):
    """For a rule with "not", the predicate starts with "not", and the score is the subject's."""

    rule: str
    box: Box  # the subject's, in the first frame


class AlertChanges(NamedTuple):
    began: list[Alert]  # those that have just lasted long enough; they go on growing
    ended: list[Alert]


def check_duration(seconds: float) -> None:
    if not 0 <= seconds < math.inf:
        raise InputError(f"an alert's least duration must be 0 seconds or more, not {seconds}.")


class AlertFinder:
    """Give it one video's graphs in order. An alert must last `min_seconds`."""

    def __init__(self, rule: str | Rule, min_seconds: float = 0.0) -> None:
        check_duration(min_seconds)
        self._rule, self._min_seconds = rule, min_seconds
        self._clock, self._alerts = Clock(), OpenIntervals[Alert]()
        self._starts: dict[Hashable, float] = {}  # seconds
        self._raised: set[Hashable] = set()
        self._last_related: dict[int, float] = {}  # by subject id, in steps

    def add(self, graph: SceneGraph) -> AlertChanges:
        now, began = self._clock.advance(graph.time), []
        for match in self._seen(graph, now):
            fields, moment = _triplet_of(match), moment_of(graph, self._clock)
            key = match.subject.id, match.relation and match.relation.object.id
            alert = Alert(*fields, *moment, str(match.rule), match.subject.box)  # type: ignore[call-arg]
            alert = self._alerts.extend(key, alert, now)
            lasted = self._clock.seconds - self._starts.setdefault(key, self._clock.seconds)
            if key not in self._raised and round(lasted, 3) >= self._min_seconds:
                self._raised.add(key)
                began.append(alert)
        return AlertChanges(began, self._ended(now))

    def close(self) -> list[Alert]:
        """The alerts that are still going on, at the end of the video."""
        return self._ended(math.inf)

    def _seen(self, graph: SceneGraph, now: float) -> list[Match]:
        rule = graph.rule(self._rule)
        related = [m for m in graph.find(rule._replace(negated=False)) if not _is_bridged(m)]
        if not rule.negated:
            return related
        # Given boxes are never bridged, so a helmet that a detector misses once is excused here.
        last = self._last_related | {match.subject.id: now for match in related}
        self._last_related = {id_: at for id_, at in last.items() if now - at <= GAP_STEPS}
        lacking = (match for match in graph.find(rule) if not _is_bridged(match))
        return [match for match in lacking if match.subject.id not in self._last_related]

    def _ended(self, now: float) -> list[Alert]:
        ended = self._alerts.pop_ended(now)
        alerts = [alert for key, alert in ended.items() if key in self._raised]
        for key in ended:
            del self._starts[key]
            self._raised.discard(key)
        return alerts


def find_alerts(
    graphs: Iterable[SceneGraph], rule: str | Rule, min_seconds: float = 0.0
) -> list[Alert]:
    """The alerts of one video's graphs, in order of start."""
    finder = AlertFinder(rule, min_seconds)
    ended = [alert for graph in graphs for alert in finder.add(graph).ended]
    return sorted(ended + finder.close(), key=lambda alert: alert.first_frame)


def _is_bridged(match: Match) -> bool:
    return (match.relation or match.subject).bridged


def _triplet_of(match: Match) -> tuple[Any, ...]:
    if match.relation:
        return triplet_of(match.relation)
    subject, rule = match.subject, match.rule
    return subject.name, subject.id, f"not {rule.predicate}", rule.object, None, subject.score
