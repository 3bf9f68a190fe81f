"""VRD (Lu et al., 2016) as downloaded."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import msgspec

from relation_det.data import vrd_vocabulary
from relation_det.data.dataset import Record, RelationDataset, TripletType, mark_unseen, types_in
from relation_det.data.readers.common import (
    Entity,
    PictureFolders,
    blame,
    graph_fields,
    ids_from_one,
    inclusive_box,
    numbered,
    stored_pixels_record,
)
from relation_det.data.readers.format import Format, Layout
from relation_det.data.source import Source
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import JsonText, read_json

TRAIN_FILE = "annotations_train.json"
TEST_FILE = "annotations_test.json"
VALIDATION_SHARE = 300 / 4000
LAYOUT = Layout(
    ("vrd", "vrd/json_dataset"),
    (
        "annotations_{train,test}.json  objects.json  predicates.json",
        "sg_dataset/sg_{train,test}_images/",
    ),
)


class _Entity(msgspec.Struct, gc=False):
    category: int
    bbox: tuple[float, float, float, float]  # ymin, ymax, xmin, xmax


class _Relation(msgspec.Struct, gc=False):
    subject: _Entity
    predicate: int
    object: _Entity


_Annotations = dict[str, list[_Relation]]


def read_vrd(path: Path) -> RelationDataset:
    """One annotation file. Types that the training file beside it lacks are marked unseen."""
    dataset = _read(path, _read_annotations(path))
    training_file = path.with_name(TRAIN_FILE)
    if path != training_file and training_file.is_file():
        seen = read_vrd_types(training_file)
        dataset.triplet_classes = mark_unseen(types_in(dataset.records), seen)
    return dataset


def read_vrd_part(path: Path, validation: bool) -> RelationDataset:
    """The validation part of the training file, or the rest. Image ids are those of the whole."""
    annotations = _read_annotations(path)
    # By a hash of the name, so that the split is the same for every copy and Python version.
    names = sorted(annotations, key=lambda name: hashlib.sha256(Path(name).stem.encode()).digest())
    cut = max(1, round(len(names) * VALIDATION_SHARE))
    dataset = _read(path, annotations, set(names[:cut] if validation else names[cut:]))
    if validation:
        seen = _types({name: annotations[name] for name in names[cut:]})
        dataset.triplet_classes = mark_unseen(types_in(dataset.records), seen)
    return dataset


def read_vrd_types(path: Path) -> set[TripletType]:
    """The triplet types of an annotation file, without a look at its pictures."""
    return _types(_read_annotations(path))


def read_vrd_classes(path: Path) -> tuple[list[str], list[str]]:
    """The object and predicate names that belong to an annotation file."""
    files = [path.with_name("objects.json"), path.with_name("predicates.json")]
    for file in files:
        if not file.is_file():
            raise InputError(f"{path} is in VRD's format, and needs {file.name} beside it.")
    return read_json(files[0], list[str]), read_json(files[1], list[str])


def _read_annotations(path: Path) -> _Annotations:
    """Picture by picture, so that an error names its picture."""
    return {
        name: JsonText(f"{path}: {name}", bytes(relations)).decode(list[_Relation])
        for name, relations in read_json(path, dict[str, msgspec.Raw]).items()
    }


def _types(annotations: _Annotations) -> set[TripletType]:
    return {
        (relation.subject.category, relation.predicate, relation.object.category)
        for relations in annotations.values()
        for relation in relations
    }


def _read(
    path: Path, annotations: _Annotations, only: Collection[str] | None = None
) -> RelationDataset:
    things, predicates = read_vrd_classes(path)
    splits = ["train", "test"] if "train" in path.name else ["test", "train"]
    pictures = PictureFolders(
        [
            root / parent / f"sg_{split}_images"
            for split in splits
            for root in (path.parent, path.parent.parent)
            for parent in ("sg_dataset", "")
        ]
        + [path.parent]
    )

    def entity(source: _Entity) -> Entity:
        top, bottom, left, right = source.bbox
        category = numbered(range(len(things)), source.category, "a category")
        return category, inclusive_box(left, top, right, bottom)

    def record(image_id: int, name: str) -> Record:
        with blame(path, name):
            graph = graph_fields(
                (
                    entity(relation.subject),
                    numbered(range(len(predicates)), relation.predicate, "a predicate"),
                    entity(relation.object),
                )
                for relation in annotations[name]
            )
        return stored_pixels_record(pictures.find(name), image_id) | graph

    records = [
        record(image_id, name)
        for image_id, name in enumerate(sorted(annotations), 1)
        if only is None or name in only
    ]
    ids = ids_from_one(things), ids_from_one(predicates)
    is_vrd = path.name in (TRAIN_FILE, TEST_FILE) and things == vrd_vocabulary.THING_CLASSES
    return RelationDataset(records, things, predicates, *ids, is_benchmark=is_vrd)


def _recognises(source: Source) -> bool:
    """Pictures' names, each with a list of relations."""
    if source.is_coco or not source.has_only_lists:
        return False
    return b'"predicate"' in source.text.data or any("." in key for key in source.keys)


FORMAT = Format(
    "VRD",
    _recognises,
    lambda source: read_vrd(source.path),
    names={
        "vrd_train": lambda root: read_vrd(LAYOUT.find(root, TRAIN_FILE)),
        "vrd_train_split": lambda root: read_vrd_part(LAYOUT.find(root, TRAIN_FILE), False),
        "vrd_val": lambda root: read_vrd_part(LAYOUT.find(root, TRAIN_FILE), True),
        "vrd_test": lambda root: read_vrd(LAYOUT.find(root, TEST_FILE)),
    },
    layout=LAYOUT,
)
