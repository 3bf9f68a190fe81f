"""UnRel (Peyre et al., 2017): a test set of unusual triplets, in VRD's vocabulary."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from relation_det.data import vrd_vocabulary
from relation_det.data.dataset import (
    RelationDataset,
    TripletClass,
    TripletType,
    mark_unseen,
    types_in,
)
from relation_det.data.readers import matlab, vrd
from relation_det.data.readers.common import (
    Entity,
    PictureFolders,
    blame,
    graph_fields,
    ids_from_one,
    inclusive_box,
    stored_pixels_record,
)
from relation_det.data.readers.format import Format, Layout
from relation_det.data.source import Source
from relation_det.utils.errors import InputError

VRD_ID_OFFSET = 1_000_000
LAYOUT = Layout(
    ("unrel", "unrel-dataset", "unrel/unrel-dataset"),
    ("annotations.mat  annotated_triplets.mat", "images/"),
)


def read_unrel(path: Path, vrd_training_file: Path | None = None) -> RelationDataset:
    """annotations.mat. The triplets that VRD's training file lacks are marked unseen.

    Classes have VRD's ids. Any name that VRD lacks comes after those.
    """
    things = {name: at for at, name in enumerate(vrd_vocabulary.THING_CLASSES)}
    predicates = {name: at for at, name in enumerate(vrd_vocabulary.PREDICATE_CLASSES)}

    def entity(name: np.ndarray, box: np.ndarray) -> Entity:
        return _position(things, matlab.scalar(name)), inclusive_box(*box.ravel().tolist())

    def graph(image: Any) -> dict[str, Any]:
        return graph_fields(
            (
                (
                    entity(pair["sub"], pair["sub_box"]),
                    _position(predicates, predicate),
                    entity(pair["obj"], pair["obj_box"]),
                )
                for pair in matlab.cells(image["relationships"])
                for predicate in matlab.cells(pair["rels"])
            ),
            (entity(box["category"], box["box"]) for box in matlab.cells(image["objects"])),
        )

    pictures = PictureFolders([path.parent / "images", path.parent])
    records = {}
    with blame(path, "annotations"):
        images = matlab.cells(matlab.read_variable(path, "annotations"))
    for number, image in enumerate(images, 1):
        with blame(path, f"annotations{{{number}}}"):
            image_id = int(matlab.scalar(image["im_id"]))
            if image_id in records:
                raise ValueError(f"im_id {image_id} is used twice")
            file_name = pictures.find(matlab.scalar(image["filename"]))
            records[image_id] = stored_pixels_record(file_name, image_id) | graph(image)

    # A copy may be renamed as a whole: annotations.X.mat goes with annotated_triplets.X.mat.
    queries = path.with_name(path.name.replace("annotations", "annotated_triplets"))
    if queries != path and queries.is_file():
        types = _read_queries(queries, things, predicates)
    else:
        types = types_in(records.values())
    thing_classes, predicate_classes = list(things), list(predicates)
    if vrd_training_file is None:
        classes = [TripletClass(*triplet) for triplet in sorted(types)]
    else:
        _require_official_classes(vrd_training_file)
        classes = mark_unseen(types, vrd.read_vrd_types(vrd_training_file))
    return RelationDataset(
        list(records.values()),
        thing_classes,
        predicate_classes,
        ids_from_one(thing_classes),
        ids_from_one(predicate_classes),
        triplet_classes=classes,
        protocol="unrel",
        is_benchmark=True,
    )


def with_vrd_images(unrel: RelationDataset, vrd_test_file: Path) -> RelationDataset:
    """The official retrieval set: VRD's test images and their relations join UnRel's."""
    _require_official_classes(vrd_test_file)
    vrd_test = vrd.read_vrd(vrd_test_file)
    added = [
        record | {"image_id": record["image_id"] + VRD_ID_OFFSET} for record in vrd_test.records
    ]
    return replace(unrel, records=unrel.records + added)


def _position(positions: dict[str, int], name: str) -> int:
    return positions.setdefault(str(name.strip()), len(positions))


def _read_queries(
    path: Path, things: dict[str, int], predicates: dict[str, int]
) -> set[TripletType]:
    types = set()
    with blame(path, "triplets"):
        for text in matlab.cells(matlab.read_variable(path, "triplets")):
            if text.count("-") != 2:
                raise ValueError(f'"{text}" is not subject-predicate-object')
            s, p, o = text.split("-")
            types.add((_position(things, s), _position(predicates, p), _position(things, o)))
    return types


def _require_official_classes(vrd_file: Path) -> None:
    official = vrd_vocabulary.THING_CLASSES, vrd_vocabulary.PREDICATE_CLASSES
    if vrd.read_vrd_classes(vrd_file) != official:
        raise InputError(
            f"{vrd_file.parent}: objects.json or predicates.json is not VRD's own, so UnRel's "
            "classes cannot be matched with it. Download VRD's annotations again."
        )


def _builtin(root: Path) -> RelationDataset:
    path = LAYOUT.find(root, "annotations.mat")
    LAYOUT.find(root, "annotated_triplets.mat")
    return read_unrel(path, vrd.LAYOUT.look_for(root, vrd.TRAIN_FILE))


def _read(source: Source) -> RelationDataset:
    path = source.path
    if "annotations" not in matlab.variables_of(source):
        raise InputError(f"{path} only lists UnRel's triplets. Give annotations.mat.")
    return read_unrel(path, vrd.LAYOUT.look_for(path.parent.parent, vrd.TRAIN_FILE))


FORMAT = Format(
    "UnRel",
    lambda source: matlab.variables_of(source).keys() & {"annotations", "triplets"},
    _read,
    suffixes=(".mat",),
    names={
        "unrel_test": _builtin,
        "unrel_vrd_test": lambda root: with_vrd_images(
            _builtin(root), vrd.LAYOUT.find(root, vrd.TEST_FILE)
        ),
    },
    layout=LAYOUT,
)
