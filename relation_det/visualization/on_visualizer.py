"""Graphs on Detectron2's `Visualizer`."""

import numpy as np
from detectron2.utils.colormap import colormap
from detectron2.utils.visualizer import VisImage, Visualizer

from relation_det.postprocess.graph import SceneGraph


def draw_relations(visualizer: Visualizer, graph: SceneGraph) -> VisImage:
    """The entities' boxes, and an arrow with its predicates from each subject to its object."""
    palette = colormap(rgb=True, maximum=1).tolist()
    colours = {
        entity: tuple(palette[at % len(palette)]) for at, entity in enumerate(graph.entities)
    }
    visualizer.overlay_instances(
        boxes=np.array([entity.box for entity in colours]).reshape(-1, 4),
        labels=[_plain(f"{entity.name} {entity.score:.0%}") for entity in colours],
        assigned_colors=list(colours.values()),
    )
    predicates: dict[tuple, list[str]] = {}
    for relation in graph:
        predicates.setdefault((relation.subject, relation.object), []).append(relation.predicate)
    for ends, names in predicates.items():
        start, end = (np.reshape(entity.box, (2, 2)).mean(0) for entity in ends)
        arrow = {
            "arrowstyle": "-|>",
            "color": colours[ends[0]],
            "lw": 1.5 * visualizer.output.scale,
        }
        visualizer.output.ax.annotate("", end, start, arrowprops=arrow)
        # Nearer the subject, so that the arrow back has a place of its own.
        visualizer.draw_text(_plain(", ".join(names)), 0.6 * start + 0.4 * end, color="w")
    return visualizer.output


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Matplotlib reads what is between two as a formula
