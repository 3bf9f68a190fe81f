"""Scene-graph JSON: COCO's layout with relations, as SGG-Benchmark writes VG150 and PSG."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from relation_det.data.dataset import (
    XYXY_ABS,
    Problem,
    Record,
    RelationDataset,
    TripletClass,
    videos_together,
)
from relation_det.data.pictures import size_if_readable
from relation_det.data.readers.format import Format
from relation_det.data.source import SCENE_GRAPH_TABLES, Source
from relation_det.metrics import schema
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import JsonText, json_text
from relation_det.utils.names import plain_name

# SGG-Benchmark's files name no protocol. VG150 and PSG are known by their number of predicates,
# and a few of those.
_SCORED_AS_VG = {
    50: {"belonging to", "flying in", "mounted on", "says", "wears"},
    56: {"about to hit", "enclosing", "going down", "guiding", "slicing"},
}


def read_scene_graph(source: Source) -> RelationDataset:
    """Without "rel_annotations" it is COCO's layout, whose other tables may be absent too."""
    path, text = source.path, source.text
    if "rel_annotations" not in source.keys:
        tables: dict = {table: [] for table in SCENE_GRAPH_TABLES}
        text = json_text(tables | text.decode(dict[str, msgspec.Raw]), text.name)
    try:
        return _read(path, text)
    except InputError:
        if not source.skip_dangling:
            raise
    text, problems = _without_dangling_ids(text)
    return replace(_read(path, text), problems=problems)


def _read(path: Path, text: JsonText) -> RelationDataset:
    """Classes stand in the order of their ids. Every id of the file is kept."""
    graph, links = schema.read_linked(text)
    things = _real_classes(graph.categories, links.annotation_class, links.known[1])
    predicates = _real_classes(graph.rel_categories, links.relation_predicate)
    thing_at = {thing.id: position for position, thing in enumerate(things)}
    predicate_at = {predicate.id: position for position, predicate in enumerate(predicates)}

    folder = f"{path.parent}{os.sep}"
    records = [_empty_record(image, path, folder, thing_at) for image in graph.images]
    place_in_record = []
    for box, owner in zip(graph.annotations, links.annotation_image.tolist(), strict=True):
        x, y, width, height = box.bbox
        boxes = records[owner]["annotations"]
        place_in_record.append(len(boxes))
        boxes.append(
            {
                "bbox": [x, y, x + width, y + height],
                "bbox_mode": XYXY_ABS,
                "category_id": thing_at[box.category_id],
            }
        )
        if box.score is not None:
            boxes[-1]["score"] = box.score
        if isinstance(box.track_id, int) and box.track_id >= 0:
            boxes[-1]["track_id"] = box.track_id
    for relation, owner, s, o in zip(
        graph.rel_annotations,
        links.relation_image.tolist(),
        links.relation_subject.tolist(),
        links.relation_object.tolist(),
        strict=True,
    ):
        predicate = predicate_at[relation.predicate_id]
        records[owner]["relations"].append((place_in_record[s], predicate, place_in_record[o]))

    groups = [predicate.group or "" for predicate in predicates]
    return RelationDataset(
        videos_together(records),
        [thing.name.strip() for thing in things],
        [predicate.name.strip() for predicate in predicates],
        list(thing_at),
        list(predicate_at),
        predicate_groups=groups if any(groups) else [],
        reversed_predicates=[
            predicate.name.strip() for predicate in predicates if predicate.reversed
        ],
        triplet_classes=[
            TripletClass(
                thing_at[t.subject], predicate_at[t.predicate], thing_at[t.object], t.rare, t.unseen
            )
            for t in graph.triplet_categories
            if t.subject in thing_at and t.object in thing_at and t.predicate in predicate_at
        ],
        protocol=graph.protocol or _usual_protocol(predicates),
    )


def _usual_protocol(predicates: list[schema.Predicate]) -> str:
    if any(predicate.group for predicate in predicates):
        return "ag"
    names = {plain_name(predicate.name) for predicate in predicates}
    signs = _SCORED_AS_VG.get(len(predicates))
    return "vg" if signs and signs <= names else "vrd"


def _without_dangling_ids(text: JsonText) -> tuple[JsonText, list[Problem]]:
    """The file less its records that point at nothing, and a problem for each of those."""
    graph = text.decode(schema.SceneGraphAsSaved)
    problems = []

    boxes = {box.id: box for box in graph.annotations}
    things, predicates = (
        {c.id: c.name for c in of} for of in (graph.categories, graph.rel_categories)
    )

    def what_is_left(row: Any) -> tuple:
        """The fields of a `Problem` that say what to show."""
        if not hasattr(row, "image_id"):
            return ()
        is_box = hasattr(row, "bbox")
        ends = (
            [row]
            if is_box
            else [boxes[id_] for id_ in (row.subject_id, row.object_id) if id_ in boxes]
        )
        shown = tuple(
            (things.get(end.category_id, "?"), (x, y, x + width, y + height))
            for end in ends
            for x, y, width, height in [end.bbox]
        )
        return row.image_id, shown, None if is_box else predicates.get(row.predicate_id, "?")

    def prune(table: str, **targets: str) -> None:
        ids = {name: {row.id for row in getattr(graph, name)} for name in targets.values()}
        kept = []
        for at, row in enumerate(getattr(graph, table)):
            dangling = [
                f'{table}[{at}]: {field} {getattr(row, field)} is not an id in "{target}".'
                for field, target in targets.items()
                if getattr(row, field) not in ids[target]
            ]
            if dangling:
                problems.append(Problem("dangling id", dangling[0], True, *what_is_left(row)))
            else:
                kept.append(row)
        setattr(graph, table, kept)

    prune("annotations", image_id="images", category_id="categories")
    prune(
        "rel_annotations",
        image_id="images",
        subject_id="annotations",
        object_id="annotations",
        predicate_id="rel_categories",
    )
    prune(
        "triplet_categories", subject="categories", predicate="rel_categories", object="categories"
    )
    return json_text(graph, text.name), problems


def _real_classes(classes: list, *uses: schema.Array) -> list:
    """Background is known by its name, since id 0 may be a real class."""
    real = [
        entry
        for position, entry in enumerate(classes)
        if entry.name != schema.BACKGROUND or any(position in used for used in uses)
    ]
    return sorted(real, key=lambda entry: entry.id)


def _empty_record(image: schema.Image, path: Path, folder: str, thing_at: dict[int, int]) -> Record:
    record: Record = {
        "file_name": _resolve(folder, image.file_name),
        "image_id": image.id,
        "width": image.width,
        "height": image.height,
        "annotations": [],
        "relations": [],
    }
    if not image.apply_exif:
        record["apply_exif"] = False
    if image.width <= 0 or image.height <= 0:
        record["width"], record["height"] = size_if_readable(record["file_name"], image.apply_exif)
    if image.video_id is not None:
        record["video_id"] = image.video_id
    if image.frame_id is not None:
        record["frame_id"] = image.frame_id
    if image.video_file is not None:
        if image.frame_id is None:
            raise InputError(
                f'{path}: image {image.id} has a "video_file", so it needs a "frame_id".'
            )
        record["video_file"] = _resolve(folder, image.video_file)
    if image.known_categories is not None:
        record["known_categories"] = [thing_at[class_id] for class_id in image.known_categories]
    return record


def _resolve(folder: str, name: str) -> str:
    name = name.replace("\\", "/")  # As written on Windows.
    return name if name.startswith("/") else folder + name


FORMAT = Format("scene-graph JSON and COCO", lambda source: source.is_coco, read_scene_graph)
