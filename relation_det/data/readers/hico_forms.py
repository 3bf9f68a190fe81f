"""The three forms in which HICO-DET's annotations circulate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from relation_det.data import hico_vocabulary as vocabulary
from relation_det.data.dataset import Problem
from relation_det.data.readers import matlab
from relation_det.data.readers.common import Box, Triplet, blame, inclusive_box, numbered
from relation_det.metrics.files import JsonText

_THING_AT = {coco_id: position for position, coco_id in enumerate(vocabulary.THING_IDS)}
_VERBS = range(len(vocabulary.PREDICATE_CLASSES))


class HicoImage(NamedTuple):
    name: str
    size: tuple[int, int] | None  # (width, height)
    triplets: list[Triplet]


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


def ppdm_images(path: Path, text: JsonText) -> Iterator[HicoImage | Problem]:
    """trainval_hico.json and test_hico.json, which QPIC uses too."""
    for image in text.decode(list[_PpdmImage]):
        name, count = image.file_name, len(image.annotations)
        ends = [end for hoi in image.hoi_annotation for end in (hoi.subject_id, hoi.object_id)]
        if not all(0 <= end < count for end in ends):
            message = f"{name} has an interaction with a box it lacks, and is left out, as in QPIC."
            yield Problem("dangling id", message)
            continue
        # The training boxes are the official ones less 1 in all four values.
        shift = 1 if "train" in (name if name.startswith("HICO_") else path.name) else 0
        with blame(path, name):
            entities = [
                (_thing_at(box.category_id), inclusive_box(*(value + shift for value in box.bbox)))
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
        yield HicoImage(name, None, triplets)


def _thing_at(coco_id: int) -> int:
    if coco_id not in _THING_AT:
        raise ValueError(f"category_id {coco_id} is not one of COCO's 80")
    return _THING_AT[coco_id]


class _ZhangAnnotation(msgspec.Struct, gc=False):
    boxes_h: list[Box]
    boxes_o: list[Box]
    hoi: list[int]


class _ZhangFile(msgspec.Struct):
    filenames: list[str]
    size: list[tuple[int, int]]
    annotation: list[_ZhangAnnotation]


def zhang_images(path: Path, text: JsonText) -> Iterator[HicoImage]:
    """instances_train2015.json and instances_test2015.json, from fredzzhang/hicodet."""
    file = text.decode(_ZhangFile)
    with blame(path, '"filenames", "size" and "annotation"'):
        images = _side_by_side(file.filenames, file.size, file.annotation)
    for name, size, labels in images:
        triplets = []
        with blame(path, name):
            for hoi, human, thing in _side_by_side(labels.hoi, labels.boxes_h, labels.boxes_o):
                s, verb, o, *_ = numbered(vocabulary.TRIPLET_CLASSES, hoi, "a class")
                triplets.append(((s, inclusive_box(*human)), verb, (o, inclusive_box(*thing))))
        yield HicoImage(name, size, triplets)


def _side_by_side(*lists: list) -> list[tuple]:
    if len(set(map(len, lists))) > 1:
        raise ValueError("the parallel lists differ in length")
    return list(zip(*lists, strict=True))
