"""A scene graph as a diagram of nodes and edges, in SVG."""

from html import escape

import numpy as np

from relation_det.postprocess.graph import SceneGraph
from relation_det.visualization.layout import Label, arrow_head, lay_out
from relation_det.visualization.picture import DARK, colour_of
from relation_det.visualization.text import Colour

_TEXT_SIZE = 15
_EDGE_LENGTH = np.array([210, 140])  # across and down, since labels are wide
_MARGIN = np.array([100, 50])


def draw_diagram(graph: SceneGraph) -> str:
    """SVG text. The viewer's own fonts draw the names, so any script shows."""
    crowding = max(1, len(graph.relations) / max(1, len(graph.entities))) ** 0.5
    places = _spread_out(graph) * _EDGE_LENGTH * crowding + _MARGIN
    width, height = (places.max(axis=0) + _MARGIN).astype(int).tolist()
    anchors = dict(zip(graph.entities, places, strict=False))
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


def _spread_out(graph: SceneGraph) -> np.ndarray:
    """A place (x, y) for each entity, about one unit from those that it is related to.

    Stress majorisation: distances on the page approach the number of edges between entities.
    """
    count = len(graph.entities)
    if count < 2:
        return np.zeros((1, 2))
    index = {entity: at for at, entity in enumerate(graph.entities)}
    hops = np.where(np.eye(count), 0, np.inf)
    for relation in graph.relations:
        ends = index[relation.subject], index[relation.object]
        hops[ends] = hops[ends[::-1]] = ends[0] != ends[1]
    for via in range(count):
        hops = np.minimum(hops, hops[:, via, None] + hops[via])
    hops[np.isinf(hops)] = 0.6 * hops[np.isfinite(hops)].max() + 0.8  # separate parts stay near
    weights = (1 - np.eye(count)) / np.maximum(hops, 1) ** 2
    solve = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)

    # Several starts at once, as complex numbers, since one may settle with crossed edges.
    places = np.random.default_rng(0).normal(size=(4, count, 2)) @ np.array([1, 1j])
    for _ in range(40):
        apart = places[:, :, None] - places[:, None]
        places = (weights * hops * apart / (np.abs(apart) + 1e-9)).sum(axis=2) @ solve
    best = places[(weights * (np.abs(apart) - hops) ** 2).sum(axis=(1, 2)).argmin()]
    best *= np.exp(-0.5j * np.angle((best**2).sum()))  # the long axis runs across
    return np.stack([best.real - best.real.min(), best.imag - best.imag.min()], axis=1)


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())


def _label(label: Label, paper: Colour) -> str:
    x, y = label.centre
    return (
        f'<rect x="{label.x}" y="{label.y}" width="{label.width}" height="{label.height}" rx="6" '
        f'fill="rgb{paper}"/><text x="{x}" y="{y + 5}" fill="rgb{DARK}">{escape(label.text)}</text>'
    )
