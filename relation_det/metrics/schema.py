"""The two JSON formats: the scene graph (ground truth) and prediction rows.

Boxes are [x, y, width, height] in continuous pixels. Ids are any 64-bit integers.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from relation_det.metrics.arrays import Array, Index, column, first_of_each, to_array
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import JsonText

# The bounds keep areas, products of three scores and packed class keys from overflowing.
MAX_CLASSES, MAX_COORDINATE, MAX_SCORE = 100_000, 1e9, 1e100
BACKGROUND = "__background__"  # the name that SGG-Benchmark gives to "no class"
Id = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Length = Annotated[float, Meta(ge=0, le=MAX_COORDINATE)]
Score = Annotated[float, Meta(ge=0, le=MAX_SCORE)]
Box = tuple[Coordinate, Coordinate, Length, Length]


class _Record(Struct, gc=False, omit_defaults=True):
    """Records hold no cycles, so the garbage collector need not walk millions of them."""


class Category(_Record):
    id: Id
    name: str


class Predicate(_Record):
    id: Id
    name: str
    group: str | None = None
    reversed: bool = False


class Image(_Record):
    id: Id
    file_name: str
    width: int
    height: int
    video_id: int | str | None = None
    frame_id: int | None = None
    known_categories: list[Id] | None = None
    apply_exif: bool = True  # False: the boxes refer to the pixels as stored
    video_file: str | None = None  # the picture is frame `frame_id`, from 1, of this video


class Annotation(_Record):
    id: Id
    image_id: Id
    category_id: Id
    bbox: Box
    # For boxes that a detector or a tracker gave.
    score: float | None = None
    track_id: int | str | None = None


class Relation(_Record):
    id: Id
    image_id: Id
    subject_id: Id
    object_id: Id
    predicate_id: Id


class TripletCategory(_Record):
    subject: Id
    predicate: Id
    object: Id
    rare: bool = False
    unseen: bool = False


class SceneGraphFile(_Record):
    categories: Annotated[list[Category], Meta(max_length=MAX_CLASSES)]
    rel_categories: list[Predicate]
    images: list[Image]
    annotations: list[Annotation]
    rel_annotations: list[Relation]
    triplet_categories: list[TripletCategory] = []
    protocol: str | None = None


class SceneGraphAsSaved(SceneGraphFile):
    """SGG-Benchmark also allows bare names as predicates, numbered from 1."""

    rel_categories: Annotated[list[Predicate | str], Meta(max_length=MAX_CLASSES)]  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self.rel_categories = [
            Predicate(number, entry) if isinstance(entry, str) else entry
            for number, entry in enumerate(self.rel_categories, 1)
        ]


class Entity(_Record):
    bbox: Box
    category_id: Id
    score: Score
    category_name: str | None = None


class PredictionRow(_Record):
    image_id: Id
    subject: Entity
    object: Entity
    predicate_ids: list[Id]
    predicate_scores: list[Score]
    # With these and each `category_name`, the row keeps its meaning if the ids change.
    predicate_names: list[str] | None = None


class Links(NamedTuple):
    """Each id that a scene graph refers to, as a position in the table that defines it."""

    annotation_image: Array
    annotation_class: Array
    relation_image: Array
    relation_subject: Array
    relation_predicate: Array
    relation_object: Array
    triplet_classes: Array  # (3, triplet categories): subject, predicate, object
    known: Array  # (2, entries): image, class


def read_linked(text: JsonText) -> tuple[SceneGraphFile, Links]:
    """A scene graph, with its types and references checked."""
    if re.match(rb"\s*\[", text.data):
        raise InputError(
            f"{text.name}: holds a list, as predictions do, but ground truth is an object with "
            '"images" and "rel_annotations". Are the two files swapped?'
        )
    graph = text.decode(SceneGraphAsSaved)
    try:
        return graph, _link(graph)
    except InputError as error:
        raise InputError(f"{text.name}: {error}") from None


def _link(graph: SceneGraphFile) -> Links:
    ids = {
        table: _distinct_ids(getattr(graph, table), table)
        for table in ("categories", "rel_categories", "images", "annotations")
    }

    def follow(table: str, field: str, target: str) -> Array:
        wanted = column(getattr(graph, table), field)
        found = ids[target](wanted)
        for at in np.flatnonzero(found < 0)[:1]:
            raise InputError(f'{table}[{at}]: {field} {wanted[at]} is not an id in "{target}".')
        return found

    links = Links(
        follow("annotations", "image_id", "images"),
        follow("annotations", "category_id", "categories"),
        follow("rel_annotations", "image_id", "images"),
        follow("rel_annotations", "subject_id", "annotations"),
        follow("rel_annotations", "predicate_id", "rel_categories"),
        follow("rel_annotations", "object_id", "annotations"),
        np.stack(
            [
                follow("triplet_categories", "subject", "categories"),
                follow("triplet_categories", "predicate", "rel_categories"),
                follow("triplet_categories", "object", "categories"),
            ]
        ),
        _known_classes(graph.images, ids["categories"]),
    )
    for role, box in ("subject", links.relation_subject), ("object", links.relation_object):
        for at in np.flatnonzero(links.annotation_image[box] != links.relation_image)[:1]:
            raise InputError(
                f"rel_annotations[{at}]: its {role} is a box of another image. "
                f'{role}_id is an id in "annotations", not a position.'
            )
    return links


def _distinct_ids(records: Sequence[Any], table: str) -> Index:
    ids = column(records, "id")
    is_repeat = np.ones(len(ids), bool)
    is_repeat[first_of_each(ids)] = False
    for at in np.flatnonzero(is_repeat)[:1]:
        raise InputError(f"{table}[{at}]: id {ids[at]} is used twice. Give each its own.")
    return Index(ids)


def _known_classes(images: list[Image], class_ids: Index) -> Array:
    owners = [at for at, image in enumerate(images) for _ in image.known_categories or ()]
    wanted = [class_id for image in images for class_id in image.known_categories or ()]
    found = class_ids(to_array(wanted, "q"))
    for at in np.flatnonzero(found < 0)[:1]:
        raise InputError(
            f'images[{owners[at]}]: known category {wanted[at]} is not an id in "categories".'
        )
    return np.stack([to_array(owners, "q"), found])
