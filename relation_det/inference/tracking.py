"""Relations through a video, as intervals of time."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from relation_det.postprocess.clock import GAP_STEPS, Clock
from relation_det.postprocess.graph import Relation, SceneGraph


@dataclass
class Interval:
    """Who did what to what, from the first frame that shows it to the last.

    `start` and `end` are those frames' times in seconds, where the frames have times.
    """

    subject: str
    subject_id: int
    predicate: str
    object: str
    object_id: int | None  # None in an alert for an object that is lacking
    score: float  # its best over the frames
    first_frame: int
    last_frame: int
    start: float | None
    end: float | None

    @property
    def triplet(self) -> str:
        object_ = self.object if self.object_id is None else f"{self.object} {self.object_id}"
        return f"<{self.subject} {self.subject_id}, {self.predicate}, {object_}>"

    def __str__(self) -> str:
        if self.start is None:
            return f"{self.triplet} frames {self.first_frame} to {self.last_frame}"
        return f"{self.triplet} {self.start:.1f} s to {self.end:.1f} s"


def triplet_of(relation: Relation) -> tuple[Any, ...]:
    """An interval's fields up to its score."""
    subject, object_ = relation.subject, relation.object
    return subject.name, subject.id, relation.predicate, object_.name, object_.id, relation.score


class OpenIntervals[T: Interval]:
    """Joins intervals of one frame into longer ones, and holds only those that may yet grow."""

    def __init__(self) -> None:
        self._open: dict[Hashable, tuple[T, float]] = {}

    def extend(self, key: Hashable, moment: T, now: float) -> T:
        interval, _ = self._open.get(key, (moment, now))
        interval.last_frame, interval.end = moment.last_frame, moment.end
        interval.score = max(interval.score, moment.score)
        self._open[key] = interval, now
        return interval

    def pop_ended(self, now: float = float("inf")) -> dict[Hashable, T]:
        ended = [key for key, (_, seen_at) in self._open.items() if now - seen_at > GAP_STEPS]
        return {key: self._open.pop(key)[0] for key in ended}


class IntervalFinder:
    """Give it one video's tracked graphs in order."""

    def __init__(self) -> None:
        self._clock, self._intervals = Clock(), OpenIntervals[Interval]()

    def add(self, graph: SceneGraph) -> list[Interval]:
        """Those that are now known to have ended."""
        now = self._clock.advance(graph.time)
        for relation in graph:
            if not relation.bridged:
                fields = triplet_of(relation)
                self._intervals.extend(
                    fields[:-1], Interval(*fields, *moment_of(graph, self._clock)), now
                )
        return list(self._intervals.pop_ended(now).values())

    def close(self) -> list[Interval]:
        """The rest, at the end of the video."""
        return list(self._intervals.pop_ended().values())


def moment_of(graph: SceneGraph, clock: Clock) -> tuple[Any, ...]:
    """The frames and times of an interval that has only this frame."""
    frame = clock.frames if graph.frame_id is None else graph.frame_id
    return frame, frame, graph.time, graph.time


def find_intervals(graphs: Iterable[SceneGraph]) -> list[Interval]:
    """The relations of one video's graphs as intervals, in order of start."""
    finder = IntervalFinder()
    ended = [interval for graph in graphs for interval in finder.add(graph)]
    return sorted(ended + finder.close(), key=lambda interval: interval.first_frame)
