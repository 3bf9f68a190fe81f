"""Ground truth as columns, which is what the matcher works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from relation_det.metrics.arrays import Array, Index, column, corner_boxes, to_array
from relation_det.metrics.box_conventions import even_sample, wrong_convention
from relation_det.metrics.schema import (
    BACKGROUND,
    Category,
    Image,
    Links,
    Predicate,
    SceneGraphFile,
    read_linked,
)
from relation_det.metrics.selection import Groups
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import json_text


class Relations(NamedTuple):
    """One entry a relation, by image and then in the file's order. Boxes are x1, y1, x2, y2."""

    id: Array
    image: Array
    subject: Array
    predicate: Array
    object: Array
    subject_box: Array
    object_box: Array


class Entities(NamedTuple):
    image: Array
    category: Array
    box: Array


class TripletTypes(NamedTuple):
    subject: Array
    predicate: Array
    object: Array
    rare: Array
    unseen: Array


@dataclass(frozen=True)
class GroundTruth:
    """Images and classes are positions in `image_ids`, `categories` and `predicates`."""

    name: str
    image_ids: Array
    file_names: list[str]
    image_sizes: Array  # (images, 2): width and height; 0 if unknown
    categories: list[Category]
    predicates: list[Predicate]
    relations: Relations
    entities: Entities
    types: TripletTypes  # distinct: the listed ones, or else those of the relations
    known: Array  # (2, entries): an image, and a class that is known to be in it
    protocol: str | None

    @cached_property
    def id_index(self) -> dict[str, Index]:
        """From the ids of a table of the file to positions."""
        return {
            "images": Index(self.image_ids),
            "categories": Index(column(self.categories, "id")),
            "rel_categories": Index(column(self.predicates, "id")),
        }

    @cached_property
    def groups(self) -> Groups:
        return Groups.named([predicate.group for predicate in self.predicates])

    @cached_property
    def is_background(self) -> Array:
        """For each predicate: whether it stands for "no relation"."""
        is_so = np.array([predicate.name == BACKGROUND for predicate in self.predicates], bool)
        is_so[self.relations.predicate] = False
        return is_so

    @cached_property
    def only_subject(self) -> int | None:
        """The class of every relation's subject, if there is just one."""
        subjects = np.flatnonzero(np.bincount(self.relations.subject))
        return int(subjects[0]) if len(subjects) == 1 else None

    @cached_property
    def _type_index(self) -> Index:
        return Index(_type_keys(*self.types[:3], len(self.categories), len(self.predicates)))

    def type_of(self, subject: Array, predicate: Array, object: Array) -> Array:
        """Positions in `types`; -1 for a triplet of another type."""
        sizes = len(self.categories), len(self.predicates)
        return self._type_index(_type_keys(subject, predicate, object, *sizes))

    def box_problem(self, sizes_are_sure: bool = False) -> str | None:
        some = even_sample(len(self.entities.image))
        sizes = self.image_sizes[self.entities.image[some]]
        return wrong_convention(self.entities.box[some], sizes, sizes_are_sure)

    def relation_types(self) -> Array:
        return self.type_of(self.relations.subject, self.relations.predicate, self.relations.object)

    def is_known(self, image: Array, category: Array) -> Array:
        count = len(self.categories)
        return Index(self.known[0] * count + self.known[1])(image * count + category) >= 0

    def names(self, subject: int, predicate: int, object: int) -> dict[str, str]:
        return {
            "subject": self.categories[subject].name,
            "predicate": self.predicates[predicate].name,
            "object": self.categories[object].name,
        }

    def with_relations(self, kept: Array) -> "GroundTruth":
        return replace(self, relations=Relations(*(field[kept] for field in self.relations)))

    def without_repeats(self) -> "GroundTruth":
        everything_but_id = np.column_stack(self.relations[1:])
        first = np.unique(everything_but_id, axis=0, return_index=True)[1]
        return self.with_relations(np.sort(first))


def read_ground_truth(source: Any) -> GroundTruth:
    """From the path of a scene-graph JSON, or its loaded contents."""
    if isinstance(source, GroundTruth):
        return source
    text = json_text(source, "ground truth")
    graph, links = read_linked(text)
    boxes = corner_boxes([annotation.bbox for annotation in graph.annotations])
    order = np.argsort(links.relation_image, kind="stable")
    subjects, objects = links.relation_subject[order], links.relation_object[order]
    relations = Relations(
        column(graph.rel_annotations, "id")[order],
        links.relation_image[order],
        links.annotation_class[subjects],
        links.relation_predicate[order],
        links.annotation_class[objects],
        boxes.take(subjects, axis=0),
        boxes.take(objects, axis=0),
    )
    is_unlisted = np.array([image.known_categories is None for image in graph.images], bool)
    implied = np.stack([relations.image, relations.object])[:, is_unlisted[relations.image]]
    return GroundTruth(
        name=text.name,
        image_ids=column(graph.images, "id"),
        file_names=[image.file_name for image in graph.images],
        image_sizes=_sizes(graph.images),
        categories=graph.categories,
        predicates=graph.rel_categories,
        relations=relations,
        entities=Entities(links.annotation_image, links.annotation_class, boxes),
        types=_triplet_types(graph, links, relations),
        known=np.concatenate([links.known, implied], axis=1),
        protocol=graph.protocol,
    )


def _sizes(images: list[Image]) -> Array:
    sides = [side if 0 < side < 2**31 else 0 for one in images for side in (one.width, one.height)]
    return to_array(sides, "d").reshape(-1, 2)


def require_scorable(truth: GroundTruth) -> None:
    if not len(truth.relations.id):
        raise InputError(f'{truth.name}: "rel_annotations" is empty, so there is nothing to score.')
    if problem := truth.box_problem():
        raise InputError(f"{truth.name}: {problem}")


def _type_keys(
    subject: Array, predicate: Array, object: Array, categories: int, predicates: int
) -> Array:
    return (subject * categories + object) * predicates + predicate


def _triplet_types(graph: SceneGraphFile, links: Links, relations: Relations) -> TripletTypes:
    listed = graph.triplet_categories
    subject, predicate, object = links.triplet_classes if listed else relations[2:5]
    keys = _type_keys(subject, predicate, object, len(graph.categories), len(graph.rel_categories))
    distinct, first = np.unique(keys, return_index=True)
    rare, unseen = (
        Index(keys[np.flatnonzero(column(listed, mark))])(distinct) >= 0
        for mark in ("rare", "unseen")
    )
    return TripletTypes(subject[first], predicate[first], object[first], rare, unseen)
