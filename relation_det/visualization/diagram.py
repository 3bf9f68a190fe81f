"""A scene graph as a diagram of nodes and edges, in SVG."""

from html import escape

import numpy as np

from relation_det.inference.graph import Entity, SceneGraph
from relation_det.visualization.layout import Label, arrow_head, lay_out
from relation_det.visualization.picture import DARK, colour_of
from relation_det.visualization.text import Colour

_TEXT_SIZE = 15
_COLUMN, _ROW = 200, 100
_MOST_COLUMNS = 4


def draw_diagram(graph: SceneGraph) -> str:
    """SVG text. The viewer's own fonts draw the names, so any script shows."""
    rows = _rows(graph)
    width = _COLUMN * max([2, *map(len, rows)])
    height = _ROW * max(1, len(rows))
    anchors = {
        entity: np.array([width * (column + 0.5) / len(row), _ROW * (level + 0.5)])
        for level, row in enumerate(rows)
        for column, entity in enumerate(row)
    }
    names, arrows = lay_out(graph, anchors, width, height, _TEXT_SIZE)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="{_TEXT_SIZE - 1}" '
        'text-anchor="middle"><rect width="100%" height="100%" fill="white"/>'
    ]
    for arrow in arrows:
        shaft, head = _points(arrow.points[:-1]), _points(arrow_head(arrow.points, 11))
        parts.append(f'<polyline points="{shaft}" fill="none" stroke="#667" stroke-width="1.5"/>')
        parts.append(f'<polygon points="{head}" fill="#667"/>')
    parts += [_label(arrow.label, (238, 240, 244)) for arrow in arrows if arrow.label]
    parts += [_label(label, colour_of(entity)) for entity, label in names.items()]
    return "\n".join([*parts, "</svg>\n"])


def _rows(graph: SceneGraph) -> list[list[Entity]]:
    """Each connected part in breadth-first rows, its best connected entity in the middle."""
    neighbours: dict[Entity, dict[Entity, None]] = {entity: {} for entity in graph.entities}
    for relation in graph.relations:
        neighbours[relation.subject][relation.object] = None
        neighbours[relation.object][relation.subject] = None
    unplaced = set(neighbours)

    def spread(row: list[Entity]) -> list[list[Entity]]:
        levels = []
        while row:
            levels += [row[at : at + _MOST_COLUMNS] for at in range(0, len(row), _MOST_COLUMNS)]
            reached = dict.fromkeys(other for entity in row for other in neighbours[entity])
            row = [entity for entity in reached if entity in unplaced]
            unplaced.difference_update(row)
        return levels

    rows = []
    for hub in sorted(neighbours, key=lambda entity: -len(neighbours[entity])):
        if hub in unplaced:
            around = [entity for entity in neighbours[hub] if entity != hub]
            unplaced.difference_update([hub, *around])
            half = len(around) // 2 if len(around) > 3 else 0
            rows += [*spread(around[:half])[::-1], [hub], *spread(around[half:])]
    return rows


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())


def _label(label: Label, paper: Colour) -> str:
    x, y = label.centre
    return (
        f'<rect x="{label.x}" y="{label.y}" width="{label.width}" height="{label.height}" rx="6" '
        f'fill="rgb{paper}"/><text x="{x}" y="{y + 5}" fill="rgb{DARK}">{escape(label.text)}</text>'
    )
