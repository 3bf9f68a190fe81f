"""Where arrows and labels go, so that a drawn graph can be read."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from relation_det.postprocess.graph import Entity, SceneGraph
from relation_det.visualization.text import label_size, shorten

_CELL = 4  # labels are placed on a grid of this many pixels
_ARROW_POINTS = 48
_FARTHEST = 24  # that a label moves from its anchor, in text sizes


class Label(NamedTuple):
    text: str
    x: int
    y: int
    width: int
    height: int
    # The point that it names, which it may have had to move away from.
    anchor: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return np.array([self.x + self.width / 2, self.y + self.height / 2])

    def covers(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        reach = np.array([self.width, self.height]) / 2 + margin
        return (np.abs(points - self.centre) <= reach).all(axis=-1)


class Arrow(NamedTuple):
    subject: Entity
    points: np.ndarray  # (N, 2), from the subject's label to the object's
    label: Label | None


class Layout(NamedTuple):
    names: dict[Entity, Label]
    arrows: list[Arrow]


def lay_out(
    graph: SceneGraph,
    anchors: dict[Entity, np.ndarray],
    width: int,
    height: int,
    text_size: int,
    keep_clear: Sequence[np.ndarray] = (),
) -> Layout:
    """Put each entity's name near its anchor, and join the names by labelled arrows.

    No two labels overlap. One for which the canvas has no room left is dropped. They cover the
    boxes of `keep_clear`, each two corners (2, 2), only as a last resort.
    """
    board = _Board(width, height, text_size)
    for corners in keep_clear:
        board.keep_clear(corners)
    names = {}
    for entity, anchor in anchors.items():
        text = f"{shorten(entity.name)} {entity.id}"
        if label := board.place(text, anchor, elbow_room=2 * text_size):
            names[entity] = label

    predicates = defaultdict(list)
    for relation in graph.relations:
        if relation.subject in names and relation.object in names:
            predicates[relation.subject, relation.object].append(relation.predicate)
    plates = np.array([(*one.centre, one.width / 2, one.height / 2) for one in names.values()])
    curves = {pair: _route(names[pair[0]], names[pair[1]], plates, board) for pair in predicates}
    board.reserve_arrows(list(curves.values()))
    arrows = [
        Arrow(pair[0], curve, board.place_along(shorten(", ".join(predicates[pair])), curve))
        for pair, curve in curves.items()
    ]
    return Layout(names, arrows)


def arrow_head(points: np.ndarray, length: float) -> np.ndarray:
    """The three corners of the head at the end of a curve."""
    direction = points[-1] - points[-4]
    direction *= length / max(float(np.hypot(*direction)), 1e-6)
    across = 0.45 * np.array([-direction[1], direction[0]])
    return points[-1] + np.array([[0, 0], across - direction, -across - direction])


def _route(start: Label, end: Label, plates: np.ndarray, board: "_Board") -> np.ndarray:
    """The gentlest arc between two labels that stays on the canvas and clear of other names.

    `plates` (N, 4) are all the names' centres and half sizes.
    """
    along = end.centre - start.centre
    length = float(np.hypot(*along))
    step = np.linspace(0, 1, _ARROW_POINTS)[:, None]
    if length == 0:  # an entity related to itself gets a loop
        turn = 2 * np.pi * step
        arcs = start.centre + start.height * np.hstack([np.sin(turn), 1 - np.cos(turn)])[None]
    else:
        # Each arc leans to its own right, which parts the two directions between one pair.
        right = np.array([-along[1], along[0]]) / length
        gentle = max(0.1 * length, 1.2 * board.text_size)
        bulges = gentle * np.array([1, 2, -1.7, 3, -2.7])[:, None, None]
        arcs = start.centre + step * along + bulges * 4 * step * (1 - step) * right
    blocked = ((arcs < 2) | (arcs > board.size - 2)).any(axis=-1)
    centres, reaches = plates[:, :2], plates[:, 2:] + 3
    is_near = (centres + reaches >= arcs.min((0, 1))) & (centres - reaches <= arcs.max((0, 1)))
    others = is_near.all(1) & (centres != start.centre).any(1) & (centres != end.centre).any(1)
    blocked |= (np.abs(arcs[..., None, :] - centres[others]) <= reaches[others]).all(-1).any(-1)
    arc = arcs[blocked.sum(axis=1).argmin()]
    visible = arc[~start.covers(arc, margin=1) & ~end.covers(arc, margin=1)]
    return visible if len(visible) >= 4 else arc


class _Board:
    """A coarse map of the canvas that knows what it costs to cover each cell."""

    _TAKEN, _KEPT_CLEAR = 1e9, 100

    def __init__(self, width: int, height: int, text_size: int) -> None:
        self.size = np.array([width, height])
        self.text_size = text_size
        self._taken = np.zeros((height // _CELL, width // _CELL))
        self._busy = np.zeros_like(self._taken)

    def keep_clear(self, corners: np.ndarray) -> None:
        (left, top), (right, bottom) = (corners // _CELL).astype(int)
        self._taken[top : bottom + 1, left : right + 1] = self._KEPT_CLEAR

    def reserve_arrows(self, curves: list[np.ndarray]) -> None:
        """From now on labels keep off the arrows' heads and, if they can, off their shafts."""
        self._busy[:] = 0
        cells = [(curve / _CELL).astype(np.int32) for curve in curves]
        cv2.polylines(self._busy, cells, False, 0.6)
        for curve in cells:
            cv2.circle(self._busy, curve[-2].tolist(), self.text_size // _CELL, 12, cv2.FILLED)

    def place_along(self, text: str, curve: np.ndarray) -> Label | None:
        """Put a label on the freest stretch of an arrow, near its middle."""
        stops = curve[(len(curve) * np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2])).astype(int)]
        width, height = label_size(text, self.text_size)
        corners = (stops - [width / 2, height / 2]).astype(int).tolist()
        cells = [self._cells(Label(text, x, y, width, height, stops[0]), 0) for x, y in corners]
        covered = [self._taken[some].sum() + self._busy[some].sum() for some in cells]
        return self.place(text, stops[(covered + np.arange(len(stops))).argmin()])

    def place(self, text: str, anchor: np.ndarray, elbow_room: int = 0) -> Label | None:
        """Put a label where it is nearest to `anchor` and covers least."""
        reach = _FARTHEST * self.text_size
        left, top = (np.maximum(anchor - reach, 0) // _CELL).astype(int).tolist()
        near = np.s_[top : top + 2 * reach // _CELL, left : left + 2 * reach // _CELL]
        covered = self._covering_cost(text, near)
        if not covered.size:
            return None
        width, height = label_size(text, self.text_size)
        across = (left + np.arange(covered.shape[1])) * _CELL + width / 2 - anchor[0]
        down = (top + np.arange(covered.shape[0]))[:, None] * _CELL + height / 2 - anchor[1]
        cost = covered + np.sqrt(across**2 + down**2)
        row, column = divmod(int(cost.argmin()), cost.shape[1])
        if cost[row, column] > self._TAKEN / 2:
            return None
        label = Label(text, (left + column) * _CELL, (top + row) * _CELL, width, height, anchor)
        self._taken[self._cells(label, margin=0)] = self._TAKEN
        self._busy[self._cells(label, elbow_room)] += 1
        return label

    def _covering_cost(self, text: str, near: tuple[slice, slice]) -> np.ndarray:
        """For each of these cells, the cost of a label whose top left corner is there."""
        columns, rows = (side // _CELL + 1 for side in label_size(text, self.text_size))
        sums = cv2.integral(self._taken[near] + self._busy[near])
        strips = sums[rows:] - sums[:-rows]
        return strips[:, columns:] - strips[:, :-columns]

    @staticmethod
    def _cells(label: Label, margin: int) -> tuple[slice, slice]:
        left, top = (max(0, side - margin) // _CELL for side in (label.x, label.y))
        right = (label.x + label.width + margin) // _CELL + 1
        bottom = (label.y + label.height + margin) // _CELL + 1
        return slice(top, bottom), slice(left, right)
