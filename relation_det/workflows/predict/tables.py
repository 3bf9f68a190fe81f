"""The rows of relations.csv and alerts.csv."""

from collections.abc import Iterator
from typing import Any

from relation_det.inference.alerts import Alert
from relation_det.postprocess.graph import Box, SceneGraph
from relation_det.structures import ROLES


def _corners(role: str, box: Box = (0, 0, 0, 0)) -> dict[str, float]:
    return {
        f"{role}_{name}": side for name, side in zip(("x1", "y1", "x2", "y2"), box, strict=True)
    }


_TRIPLET = ["subject", "subject_id", "predicate", "object", "object_id", "score"]
RELATION_COLUMNS = [
    *["image_id", "file_name", "frame_id", "time", *_TRIPLET, "precision", "bridged"],
    *["subject_score", *_corners("subject"), "object_score", *_corners("object")],
]
ALERT_COLUMNS = [
    *["rule", "file_name", "start", "end", "seconds", "first_frame", "last_frame", "clock"],
    *[*_TRIPLET, *_corners("subject")],
]


def relation_rows(graph: SceneGraph, image_id: int, file_name: str) -> Iterator[dict[str, Any]]:
    place = {"file_name": file_name, "frame_id": graph.frame_id, "time": graph.time}
    for relation in graph:
        row = {"image_id": image_id, **place, "predicate": relation.predicate}
        row |= {"score": relation.score, "precision": relation.precision}
        row["bridged"] = int(relation.bridged)
        for role, end in zip(ROLES, (relation.subject, relation.object), strict=True):
            row |= {role: end.name, f"{role}_id": end.id, f"{role}_score": end.score}
            row |= _corners(role, end.box)
        yield row


def alert_row(alert: Alert, file_name: str, is_video: bool) -> dict[str, Any]:
    row = {name: value for name, value in vars(alert).items() if name != "box"}
    if alert.start is not None and alert.end is not None:
        row["seconds"] = alert.end - alert.start
    if not is_video:
        del row["first_frame"], row["last_frame"]
    return row | {"file_name": file_name} | _corners("subject", alert.box)
