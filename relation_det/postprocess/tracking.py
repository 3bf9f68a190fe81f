"""Entities that keep their id through a video."""

from dataclasses import dataclass

import numpy as np

from relation_det.postprocess.graph import Entity, SceneGraph

LOST_AFTER_FRAMES = 10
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
