"""Any dataset as scene-graph JSON."""

import os
from functools import cache
from itertools import count
from pathlib import Path

import msgspec

from relation_det.data.dataset import RelationDataset
from relation_det.metrics import schema
from relation_det.utils.files import AnyPath, atomic_write, user_path


def to_scene_graph(dataset: RelationDataset, folder: Path | None = None) -> schema.SceneGraphFile:
    """The dataset with its own image and class ids; boxes and relations are numbered from 1.

    Paths are made relative to `folder`, if it is given.
    """
    things, predicates = dataset.thing_ids, dataset.predicate_ids
    groups = dataset.predicate_groups or [""] * len(predicates)
    reversed_names = set(dataset.reversed_predicates)
    graph = schema.SceneGraphFile(
        categories=list(map(schema.Category, things, dataset.thing_classes)),
        rel_categories=[
            schema.Predicate(predicate_id, name, group or None, name in reversed_names)
            for predicate_id, name, group in zip(
                predicates, dataset.predicate_classes, groups, strict=True
            )
        ],
        images=[],
        annotations=[],
        rel_annotations=[],
        triplet_categories=[
            schema.TripletCategory(things[s], predicates[p], things[o], rare, unseen)
            for s, p, o, rare, unseen in dataset.triplet_classes
        ],
        protocol=dataset.protocol,
    )

    @cache
    def relative_folder(parent: str) -> str:
        # Through real paths, since ".." leaves a linked folder by its real parent.
        steps = Path(os.path.relpath(Path(parent).resolve(), Path(folder or "").resolve()))
        return "".join(f"{step}/" for step in steps.parts)

    def relative(path: str) -> str:
        if folder is None:
            return path
        parent, name = os.path.split(path)
        return relative_folder(parent) + name

    relation_ids = count(1)
    for record in dataset.records:
        image_id, known = record["image_id"], record.get("known_categories")
        graph.images.append(
            schema.Image(
                image_id,
                relative(record["file_name"]),
                record["width"],
                record["height"],
                video_id=record.get("video_id"),
                frame_id=record.get("frame_id"),
                known_categories=None if known is None else [things[at] for at in known],
                apply_exif=record.get("apply_exif", True),
                video_file=relative(record["video_file"]) if "video_file" in record else None,
            )
        )
        first = len(graph.annotations) + 1
        for box_id, box in enumerate(record["annotations"], first):
            x1, y1, x2, y2 = box["bbox"]
            # A box with its corners swapped has no area. The format has no negative sizes.
            bbox = x1, y1, max(x2 - x1, 0.0), max(y2 - y1, 0.0)
            graph.annotations.append(
                schema.Annotation(
                    box_id,
                    image_id,
                    things[box["category_id"]],
                    bbox,
                    box.get("score"),
                    box.get("track_id"),
                )
            )
        graph.rel_annotations += [
            schema.Relation(next(relation_ids), image_id, first + s, first + o, predicates[p])
            for s, p, o in record["relations"]
        ]
    return graph


def encode_scene_graph(dataset: RelationDataset, folder: Path) -> bytes:
    """Its paths lead from `folder` to the dataset's pictures."""
    return msgspec.json.encode(to_scene_graph(dataset, folder))


def write_scene_graph(dataset: RelationDataset, path: AnyPath) -> None:
    """Writes the file whole or not at all."""
    data = encode_scene_graph(dataset, user_path(path).parent)
    with atomic_write(path) as file:
        file.write(data)
