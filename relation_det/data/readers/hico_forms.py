"""The three forms in which HICO-DET's annotations circulate."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from relation_det.data import hico_vocabulary as vocabulary
from relation_det.data.dataset import Problem, TripletClass, TripletType
from relation_det.data.readers import matlab
from relation_det.data.readers.common import (
    Box,
    Entity,
    Triplet,
    blame,
    ids_from_one,
    inclusive_box,
    numbered,
)
from relation_det.utils.json_text import JsonText
from relation_det.utils.names import ids_by_name, plain_name

_THING_AT = {coco_id: position for position, coco_id in enumerate(vocabulary.THING_IDS)}
OFFICIAL_NAME = re.compile(r"HICO_(train|test)2015_(\d{1,12})\.", re.IGNORECASE)
_MOST_CONNECTIONS = 10_000  # of one class in one image; the real files have dozens
_VERBS = range(len(vocabulary.PREDICATE_CLASSES))


class HicoImage(NamedTuple):
    name: str
    size: tuple[int, int] | None  # (width, height)
    triplets: list[Triplet]
    entities: Sequence[Entity] = ()  # those that may be in no triplet


class Classes(NamedTuple):
    things: list[str]
    predicates: list[str]
    thing_ids: list[int]
    predicate_ids: list[int]
    triplets: list[TripletClass]


HICO_CLASSES = Classes(
    vocabulary.THING_CLASSES,
    vocabulary.PREDICATE_CLASSES,
    vocabulary.THING_IDS,
    vocabulary.PREDICATE_IDS,
    vocabulary.TRIPLET_CLASSES,
)


def official_images(path: Path, split: str) -> Iterator[HicoImage]:
    """anno_bbox.mat."""
    for number, image in enumerate(matlab.cells(matlab.read_variable(path, f"bbox_{split}")), 1):
        with blame(path, f"bbox_{split}({number})"):
            width, height = (
                int(matlab.scalar(image["size"][side])) for side in ("width", "height")
            )
            triplets = [t for hoi in matlab.cells(image["hoi"]) for t in _official_triplets(hoi)]
            name = str(matlab.scalar(image["filename"]))
        yield HicoImage(name, (width, height), triplets)


def _official_triplets(hoi: Any) -> list[Triplet]:
    if matlab.scalar(hoi["invis"]):
        return []
    person, verb, thing, *_ = numbered(
        vocabulary.TRIPLET_CLASSES, matlab.scalar(hoi["id"]), "a class id", first=1
    )
    if hoi["connection"].size > 2 * _MOST_CONNECTIONS:
        raise ValueError(f"a class has over {_MOST_CONNECTIONS:,} connections")
    humans, objects = (
        [
            inclusive_box(box["x1"].item(), box["y1"].item(), box["x2"].item(), box["y2"].item())
            for box in matlab.cells(hoi[field])
        ]
        for field in ("bboxhuman", "bboxobject")
    )
    return [
        (
            (person, numbered(humans, h, "a connection's person", first=1)),
            verb,
            (thing, numbered(objects, o, "a connection's object", first=1)),
        )
        for h, o in hoi["connection"].reshape(-1, 2).tolist()
    ]


class _PpdmBox(msgspec.Struct, gc=False):
    bbox: Box
    category_id: int


class _PpdmInteraction(msgspec.Struct, gc=False):
    subject_id: int
    object_id: int
    category_id: int


class _PpdmImage(msgspec.Struct, gc=False):
    file_name: str
    annotations: list[_PpdmBox]
    hoi_annotation: list[_PpdmInteraction]
    width: int = 0
    height: int = 0


def ppdm_images(path: Path, text: JsonText) -> Iterator[HicoImage | Problem]:
    """trainval_hico.json and test_hico.json, which QPIC uses too."""
    for image in text.decode(list[_PpdmImage]):
        name, count = image.file_name, len(image.annotations)
        ends = [end for hoi in image.hoi_annotation for end in (hoi.subject_id, hoi.object_id)]
        if not all(0 <= end < count for end in ends):
            message = (
                f"{name} has an interaction with a box that it lacks. subject_id and object_id are "
                'positions in its "annotations", counted from 0.'
            )
            yield Problem("dangling id", message)
            continue
        # HICO-DET's test boxes are 1-based and inclusive; its training boxes are those less 1.
        # Boxes of other photos are taken as they stand.
        official = OFFICIAL_NAME.search(name)
        shift = {"test": (-1, -1, 0, 0), "train": (0, 0, 1, 1), "": (0, 0, 0, 0)}[
            official[1].lower() if official else ""
        ]
        with blame(path, name):
            entities: list[Any] = [
                (_thing_at(box.category_id), tuple(map(operator.add, box.bbox, shift)))
                for box in image.annotations
            ]
            triplets = [
                (
                    entities[hoi.subject_id],
                    numbered(_VERBS, hoi.category_id, "a verb id", first=1),
                    entities[hoi.object_id],
                )
                for hoi in image.hoi_annotation
            ]
        size = (image.width, image.height) if image.width > 0 and image.height > 0 else None
        yield HicoImage(name, size, triplets, entities)


def _thing_at(coco_id: int) -> int:
    if coco_id not in _THING_AT:
        raise ValueError(f"category_id {coco_id} is not one of COCO's 80")
    return _THING_AT[coco_id]


class _ZhangAnnotation(msgspec.Struct, gc=False):
    boxes_h: list[Box]
    boxes_o: list[Box]
    hoi: list[int] | None = None
    object: list[int] | None = None
    verb: list[int] | None = None


class _ZhangFile(msgspec.Struct):
    filenames: list[str]
    size: list[tuple[int, int]]
    annotation: list[_ZhangAnnotation]
    objects: list[str] = []
    verbs: list[str] = []
    correspondence: list[tuple[int, int, int]] = []  # hoi, object, verb
    rare: list[int] = []


def zhang_images(path: Path, text: JsonText) -> tuple[list[HicoImage], Classes]:
    """instances_{train,test}2015.json from fredzzhang/hicodet, and others' data in that form."""
    file = text.decode(_ZhangFile)
    with blame(path, '"objects", "verbs" and "correspondence"'):
        classes, type_of, type_of_hoi = _zhang_classes(file)
    with blame(path, '"filenames", "size" and "annotation"'):
        listed = _side_by_side(file.filenames, file.size, file.annotation)
    images = []
    for name, size, labels in listed:
        with blame(path, name):
            if type_of and labels.object is not None and labels.verb is not None:
                types = list(starmap(type_of, _side_by_side(labels.object, labels.verb)))
            else:
                types = [type_of_hoi[hoi] for hoi in labels.hoi or ()]
            triplets = [
                ((s, inclusive_box(*human)), verb, (o, inclusive_box(*thing)))
                for (s, verb, o), human, thing in _side_by_side(
                    types, labels.boxes_h, labels.boxes_o
                )
            ]
        images.append(HicoImage(name, size, triplets))
    return images, classes


def _zhang_classes(
    file: _ZhangFile,
) -> tuple[Classes, Callable[[int, int], TripletType] | None, dict[int, TripletType]]:
    """The classes; the triplet type of an object and a verb; and that of each `hoi` number."""
    official = {hoi: triplet[:3] for hoi, triplet in enumerate(HICO_CLASSES.triplets)}
    if not (file.objects and file.verbs):
        return HICO_CLASSES, None, official
    things, predicates = HICO_CLASSES[:2]
    is_hico = all(
        sorted(map(plain_name, own)) == sorted(map(plain_name, known))
        for own, known in ((file.objects, things), (file.verbs, predicates))
    )
    if not is_hico:
        has_person = {"person", "human"} & set(map(plain_name, file.objects))
        things, predicates = file.objects + ([] if has_person else ["person"]), file.verbs
    thing_at = ids_by_name(file.objects, things, range(len(things)))
    verb_at = ids_by_name(file.verbs, predicates, range(len(predicates)))
    people = ids_by_name(["person", "human"], things, range(len(things)))
    person = next(at for at in people if at is not None)

    def type_of(thing: int, verb: int) -> TripletType:
        return person, numbered(verb_at, verb, "a verb"), numbered(thing_at, thing, "an object")

    type_of_hoi = {hoi: type_of(thing, verb) for hoi, thing, verb in file.correspondence}
    if is_hico and set(type_of_hoi.values()) <= set(official.values()):
        return HICO_CLASSES, type_of, type_of_hoi or official
    listed = [TripletClass(*type, rare=hoi in file.rare) for hoi, type in type_of_hoi.items()]
    ids = HICO_CLASSES[2:4] if is_hico else (ids_from_one(things), ids_from_one(predicates))
    return Classes(things, predicates, *ids, listed), type_of, type_of_hoi


def _side_by_side(*lists: list) -> list[tuple]:
    if len(set(map(len, lists))) > 1:
        raise ValueError("the parallel lists differ in length")
    return list(zip(*lists, strict=True))
