"""Scene graphs as Label Studio pre-annotations, for users to correct and train on."""

from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from relation_det.postprocess.graph import SceneGraph


def to_task(graph: SceneGraph, picture: str) -> dict[str, Any]:
    """A task to import. `picture` is a path below Label Studio's local document root."""
    regions = []
    for entity in graph.entities:
        x1, y1, x2, y2 = entity.box
        percent = {
            "x": 100 * x1 / graph.width,
            "y": 100 * y1 / graph.height,
            "width": 100 * (x2 - x1) / graph.width,
            "height": 100 * (y2 - y1) / graph.height,
        }
        regions.append(
            {
                "id": f"entity{entity.id}",
                "type": "rectanglelabels",
                "from_name": "label",
                "to_name": "image",
                "original_width": graph.width,
                "original_height": graph.height,
                "image_rotation": 0,
                "value": {**percent, "rotation": 0, "rectanglelabels": [entity.name]},
                "score": entity.score,
            }
        )
    # Label Studio keeps one relation from a region to another, with any number of labels.
    arrows: dict[tuple[int, int], dict[str, Any]] = {}
    for relation in graph.relations:
        subject, object_ = relation.subject.id, relation.object.id
        arrow = {"type": "relation", "from_id": f"entity{subject}", "to_id": f"entity{object_}"}
        arrows.setdefault((subject, object_), {**arrow, "direction": "right", "labels": []})
        arrows[subject, object_]["labels"].append(relation.predicate)
    prediction = {
        "model_version": "relation_det",
        "score": max((relation.score for relation in graph.relations), default=0.0),
        "result": [*regions, *arrows.values()],
    }
    url = f"/data/local-files/?d={quote(picture)}"
    return {"data": {"image": url}, "predictions": [prediction]}


def labelling_setup(thing_classes: list[str], predicate_classes: list[str]) -> str:
    """The XML of the labelling interface that the tasks refer to."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    labels = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in thing_classes:
        ElementTree.SubElement(labels, "Label", value=name)
    relations = ElementTree.SubElement(view, "Relations")
    for name in predicate_classes:
        ElementTree.SubElement(relations, "Relation", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
