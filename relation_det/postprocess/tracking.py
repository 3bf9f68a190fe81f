"""Entities that keep their id through a video."""

from dataclasses import dataclass

import numpy as np

from relation_det.postprocess.clock import Clock
from relation_det.postprocess.graph import Entity, SceneGraph

LOST_AFTER_STEPS = 10
# How far a box's corners may be from where they were expected, in diagonals of the box.
_FARTHEST_MOVE = 0.75


@dataclass
class _Track:
    id: int
    entity: Entity
    seen_at: float
    velocity: np.ndarray  # of the box's centre, in pixels a step

    def expected_box(self, now: float) -> np.ndarray:
        return self.entity.box + np.tile(self.velocity, 2) * (now - self.seen_at)

    def move_to(self, entity: Entity, now: float) -> None:
        moved = np.subtract(entity.box, self.entity.box).reshape(2, 2).mean(axis=0)
        passed = now - self.seen_at
        self.velocity += (moved / passed - self.velocity) * min(passed, 1) / 2
        self.entity, self.seen_at = entity, now


class Tracker:
    """Give it one video's graphs in order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._clock = Clock()
        self._last_id = 0

    def lose_all(self) -> None:
        self._tracks = []

    def update(self, graph: SceneGraph) -> SceneGraph:
        """The same graph, with each entity under the id that it had in earlier frames."""
        now = self._clock.advance(graph.time)
        self._tracks = [t for t in self._tracks if round(now - t.seen_at, 3) <= LOST_AFTER_STEPS]
        matches = self._match(graph.entities, now)
        ids = []
        for at, entity in enumerate(graph.entities):
            if track := matches.get(at):
                track.move_to(entity, now)
            else:
                self._last_id += 1
                track = _Track(self._last_id, entity, now, np.zeros(2))
                self._tracks.append(track)
            ids.append(track.id)
        return graph.with_ids(ids)

    def _match(self, entities: tuple[Entity, ...], now: float) -> dict[int, _Track]:
        from scipy.optimize import linear_sum_assignment

        if not entities or not self._tracks:
            return {}
        boxes = np.array([entity.box for entity in entities])[:, None]
        expected = np.array([track.expected_box(now) for track in self._tracks])[None]
        # Distance, not overlap: at a few frames a second a small thing leaves its last box.
        sizes = (boxes[..., 2:] - boxes[..., :2] + expected[..., 2:] - expected[..., :2]) / 2
        corner_moves = np.linalg.norm((boxes - expected).reshape(*sizes.shape, 2), axis=-1)
        cost = corner_moves.mean(axis=-1) / np.maximum(np.linalg.norm(sizes, axis=-1), 1e-6)
        cost += [0.01 * max(now - track.seen_at - 1, 0) for track in self._tracks]
        same_class = [[e.name == track.entity.name for track in self._tracks] for e in entities]
        cost = np.where(same_class, np.minimum(cost, _FARTHEST_MOVE), _FARTHEST_MOVE)
        return {
            row: self._tracks[column]
            for row, column in zip(*linear_sum_assignment(cost), strict=True)
            if cost[row, column] < _FARTHEST_MOVE
        }
