"""Scenes as pictures, with their scene-graph JSON."""

import math
import os
from collections.abc import Set
from pathlib import Path
from random import Random
from typing import Any

import msgspec
from PIL import Image, ImageDraw

from relation_det.demo import scenes
from relation_det.demo.scenes import SHAPES, SIZE, Scene, Shape
from relation_det.utils.files import atomic_write

TripletNames = tuple[str, str, str]
SUPERSAMPLING = 2
_ARM = 0.35
_OUTLINES: dict[str, list[tuple[float, float]]] = {
    "square": [(-1, -1), (1, -1), (1, 1), (-1, 1)],
    "triangle": [(0, -1), (1, 1), (-1, 1)],
    "diamond": [(0, -1), (1, 0), (0, 1), (-1, 0)],
    "circle": [(math.cos(n * math.tau / 24), math.sin(n * math.tau / 24)) for n in range(24)],
    "cross": [
        corner
        for x, y in [(1, 0), (0, 1), (-1, 0), (0, -1)]
        for corner in [
            (x + y * _ARM, y - x * _ARM),
            (x - y * _ARM, y + x * _ARM),
            ((x - y) * _ARM, (x + y) * _ARM),
        ]
    ],
}


def _scaled(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    return [(x * SUPERSAMPLING, y * SUPERSAMPLING) for x, y in points]


def _wedge(start: Shape, end: Shape) -> list[tuple[float, float]]:
    """A long triangle, broad at `start`, with its tip in `end`."""
    dx, dy = end.x - start.x, end.y - start.y
    side = 5 / math.hypot(dx, dy)
    return [
        (start.x - dy * side, start.y + dx * side),
        (start.x + dy * side, start.y - dx * side),
        (end.x, end.y),
    ]


def draw_scene(scene: Scene, background: int) -> Image.Image:
    picture = Image.new("RGB", (SIZE * SUPERSAMPLING,) * 2, (background,) * 3)
    pen = ImageDraw.Draw(picture)
    for subject, predicate, object_ in scene.relations:
        start, end = scene.shapes[subject], scene.shapes[object_]
        if predicate == "points at":
            pen.polygon(_scaled(_wedge(start, end)), fill="white")
        elif predicate not in ("matches", "above"):
            pen.line(_scaled([(start.x, start.y), (end.x, end.y)]), "#b89868", 2 * SUPERSAMPLING)
    for shape in scene.shapes:
        outline = [
            (shape.x + x * shape.radius, shape.y + y * shape.radius)
            for x, y in _OUTLINES[shape.kind]
        ]
        pen.polygon(_scaled(outline), fill=shape.colour)
    return picture.reduce(SUPERSAMPLING)


def draw_dataset(
    folder: str | os.PathLike,
    count: int,
    seed: int,
    video: bool = False,
    left_out: Set[TripletNames] = frozenset(),
    unseen: Set[TripletNames] = frozenset(),
) -> Path:
    """Draws `count` pictures, or clips, and returns the path of their annotations.

    No scene has a triplet type of `left_out`. Those of `unseen` are marked so, for scoring.
    """
    folder, random = Path(folder), Random(seed)
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    predicates = scenes.CLIP_PREDICATES if video else scenes.PHOTO_PREDICATES
    file = _empty_file(predicates, unseen)
    for number in range(count):
        clip = None
        while clip is None or clip[0].triplet_types() & left_out:
            clip = scenes.random_clip(random) if video else scenes.random_photo(random)
        background = random.randint(10, 70)
        for frame, scene in enumerate(clip, start=1):
            name = f"pictures/{number:05d}_{frame}.png" if video else f"pictures/{number:05d}.png"
            draw_scene(scene, background).save(folder / name, compress_level=1)
            place = {"video_id": number + 1, "frame_id": frame} if video else {}
            _add_scene(file, scene, predicates, {"file_name": name, **place})
    with atomic_write(folder / "annotations.json") as output:
        output.write(msgspec.json.encode(file))
    return folder / "annotations.json"


def _empty_file(predicates: list[str], unseen: Set[TripletNames]) -> dict[str, list[Any]]:
    return {
        "categories": [{"id": id, "name": name} for id, name in enumerate(SHAPES, 1)],
        "rel_categories": [{"id": id, "name": name} for id, name in enumerate(predicates, 1)],
        "triplet_categories": [
            {
                "subject": SHAPES.index(subject) + 1,
                "predicate": predicates.index(predicate) + 1,
                "object": SHAPES.index(object_) + 1,
                "unseen": True,
            }
            for subject, predicate, object_ in sorted(unseen)
        ],
        "images": [],
        "annotations": [],
        "rel_annotations": [],
    }


def _add_scene(
    file: dict[str, list[Any]], scene: Scene, predicates: list[str], image: dict
) -> None:
    def add(table: str, **fields: Any) -> int:
        file[table].append({"id": len(file[table]) + 1, **fields})
        return len(file[table])

    image_id = add("images", width=SIZE, height=SIZE, **image)
    ids = []
    for shape in scene.shapes:
        box = shape.x - shape.radius, shape.y - shape.radius, 2 * shape.radius, 2 * shape.radius
        category = SHAPES.index(shape.kind) + 1
        ids.append(
            add(
                "annotations",
                image_id=image_id,
                category_id=category,
                bbox=[round(n, 2) for n in box],
            )
        )
    for subject, predicate, object_ in scene.relations:
        add(
            "rel_annotations",
            image_id=image_id,
            subject_id=ids[subject],
            object_id=ids[object_],
            predicate_id=predicates.index(predicate) + 1,
        )
