"""Relations through a video, as intervals of time."""

from collections.abc import Iterable
from dataclasses import dataclass

from relation_det.postprocess.graph import Relation, SceneGraph

BRIDGED_GAP_FRAMES = 2


@dataclass
class Interval:
    """Who did what to what, from the first frame that shows it to the last.

    `start` and `end` are those frames' times in seconds, where the frames have times.
    """

    subject: str
    subject_id: int
    predicate: str
    object: str
    object_id: int
    score: float  # its best over the frames
    first_frame: int
    last_frame: int
    start: float | None
    end: float | None

    def __str__(self) -> str:
        when = f"frames {self.first_frame} to {self.last_frame}"
        if self.start is not None:
            when = f"{self.start:.1f} s to {self.end:.1f} s"
        subject, object_ = f"{self.subject} {self.subject_id}", f"{self.object} {self.object_id}"
        return f"<{subject}, {self.predicate}, {object_}> {when}"


class IntervalFinder:
    """Give it one video's tracked graphs in order; `intervals` grows, in order of start."""

    def __init__(self) -> None:
        self.intervals: list[Interval] = []
        self._latest: dict[tuple[int, str, int], tuple[Interval, int]] = {}
        self._count = 0

    def add(self, graph: SceneGraph) -> None:
        self._count += 1
        frame = self._count if graph.frame_id is None else graph.frame_id
        for relation in graph.relations:
            key = relation.subject.id, relation.predicate, relation.object.id
            interval, seen_at = self._latest.get(key, (None, 0))
            if interval is None or self._count - seen_at > BRIDGED_GAP_FRAMES + 1:
                interval = _begin(relation, frame, graph.time)
                self.intervals.append(interval)
            interval.last_frame, interval.end = frame, graph.time
            interval.score = max(interval.score, relation.score)
            self._latest[key] = interval, self._count


def find_intervals(graphs: Iterable[SceneGraph]) -> list[Interval]:
    """The relations of one video's graphs as intervals."""
    finder = IntervalFinder()
    for graph in graphs:
        finder.add(graph)
    return finder.intervals


def _begin(relation: Relation, frame: int, time: float | None) -> Interval:
    subject, object_ = relation.subject, relation.object
    triplet = subject.name, subject.id, relation.predicate, object_.name, object_.id
    return Interval(*triplet, relation.score, frame, frame, time, time)
