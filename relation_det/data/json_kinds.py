"""Tells what a JSON file holds, without building its values or importing a reader."""

from typing import Literal

import msgspec

from relation_det.utils.json_text import JsonText

type Kind = Literal[
    "empty",
    "scene graph",
    "pictures",
    "ppdm",
    "fredzzhang",
    "vrd",
    "label studio",
    "label studio task",
    "label studio min",
    "predictions",
    "detections",
    "unknown",
]
SCENE_GRAPH_TABLES = "categories", "rel_categories", "annotations", "rel_annotations"
# For a list: by the keys of its first entry, in this order.
_LISTS: list[tuple[Kind, set[str]]] = [
    ("ppdm", {"hoi_annotation"}),
    ("label studio", {"data", "annotations"}),
    ("label studio min", {"annotation_id", "annotator"}),
    ("predictions", {"predicate_scores"}),
    ("detections", {"bbox"}),
]


def json_kind(text: JsonText) -> Kind:
    """ "pictures" is COCO's layout with some of a scene graph's tables absent."""
    if all(f'"{table}"'.encode() in text.data for table in SCENE_GRAPH_TABLES):
        return "scene graph"
    # Raw values are skipped, not built, so this look costs a small part of the whole read.
    top = text.decode(dict[str, msgspec.Raw] | list[msgspec.Raw])
    if not top:
        return "empty"
    if isinstance(top, list):
        first = JsonText(text.name, bytes(top[0]))
        keys = first.decode(dict[str, msgspec.Raw]).keys() if first.data[:1] == b"{" else set()
        return next((kind for kind, signs in _LISTS if keys & signs), "unknown")
    if "rel_annotations" in top:
        return "scene graph"
    if top.keys() & {"images", "categories"}:
        return "pictures"
    if top.keys() & {"filenames", "annotation"}:
        return "fredzzhang"
    if "annotations" in top:
        return "label studio task"
    all_lists = all(bytes(memoryview(value)[:1]) == b"[" for value in top.values())
    return "vrd" if all_lists and "predicate_classes" not in top else "unknown"
