"""Entities that keep their id through a video, and relations as intervals of time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from relation_det.inference.graph import Entity, Relation, SceneGraph

LOST_AFTER_FRAMES = 10
BRIDGED_GAP_FRAMES = 2
# How far a box's corners may be from where they were expected, in diagonals of the box.
_FARTHEST_MOVE = 0.75


@dataclass
class _Track:
    id: int
    entity: Entity
    seen_at: int
    velocity: np.ndarray  # of the box's centre, in pixels a frame

    def expected_box(self, frame: int) -> np.ndarray:
        return self.entity.box + np.tile(self.velocity, 2) * (frame - self.seen_at)

    def move_to(self, entity: Entity, frame: int) -> None:
        moved = np.subtract(entity.box, self.entity.box).reshape(2, 2).mean(axis=0)
        self.velocity = (self.velocity + moved / (frame - self.seen_at)) / 2
        self.entity, self.seen_at = entity, frame


class Tracker:
    """Give it one video's graphs in order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._frame = 0
        self._last_id = 0

    def update(self, graph: SceneGraph) -> SceneGraph:
        """The same graph, with each entity under the id that it had in earlier frames."""
        self._frame += 1
        self._tracks = [t for t in self._tracks if self._frame - t.seen_at <= LOST_AFTER_FRAMES]
        matches = self._match(graph.entities)
        ids = []
        for at, entity in enumerate(graph.entities):
            if track := matches.get(at):
                track.move_to(entity, self._frame)
            else:
                self._last_id += 1
                track = _Track(self._last_id, entity, self._frame, np.zeros(2))
                self._tracks.append(track)
            ids.append(track.id)
        return graph.with_ids(ids)

    def _match(self, entities: tuple[Entity, ...]) -> dict[int, _Track]:
        from scipy.optimize import linear_sum_assignment

        if not entities or not self._tracks:
            return {}
        boxes = np.array([entity.box for entity in entities])[:, None]
        expected = np.array([track.expected_box(self._frame) for track in self._tracks])[None]
        # Distance, not overlap: at a few frames a second a small thing leaves its last box.
        sizes = (boxes[..., 2:] - boxes[..., :2] + expected[..., 2:] - expected[..., :2]) / 2
        corner_moves = np.linalg.norm((boxes - expected).reshape(*sizes.shape, 2), axis=-1)
        cost = corner_moves.mean(axis=-1) / np.maximum(np.linalg.norm(sizes, axis=-1), 1e-6)
        cost += [0.01 * (self._frame - track.seen_at - 1) for track in self._tracks]
        same_class = [[e.name == track.entity.name for track in self._tracks] for e in entities]
        cost = np.where(same_class, np.minimum(cost, _FARTHEST_MOVE), _FARTHEST_MOVE)
        return {
            row: self._tracks[column]
            for row, column in zip(*linear_sum_assignment(cost), strict=True)
            if cost[row, column] < _FARTHEST_MOVE
        }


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
