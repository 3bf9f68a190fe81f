"""PSG (Yang et al., 2022): the boxes and relations of its JSON, without the masks."""

from functools import partial
from pathlib import Path

import msgspec

from relation_det.data.dataset import XYXY_ABS, Record, RelationDataset
from relation_det.data.readers.common import (
    Box,
    PictureFolders,
    annotation,
    blame,
    ids_from_one,
    numbered,
)
from relation_det.data.readers.format import Format, Layout, one_split
from relation_det.data.source import Source
from relation_det.metrics.schema import Id
from relation_det.utils.errors import InputError

LAYOUT = Layout(("psg", "PSG"), ("psg.json", "coco/{train,val}2017/"))


class _Box(msgspec.Struct, gc=False):
    bbox: Box
    category_id: int
    bbox_mode: int = XYXY_ABS

    def __post_init__(self) -> None:
        if self.bbox_mode != XYXY_ABS:
            raise ValueError("bbox_mode is not 0. Give corners, [x1, y1, x2, y2]")


class _Image(msgspec.Struct, gc=False):
    image_id: Id  # written as a string
    file_name: str
    width: int
    height: int
    annotations: list[_Box]
    relations: list[tuple[int, int, int]]  # subject, object, predicate


class _File(msgspec.Struct):
    data: list[_Image]
    thing_classes: list[str]
    predicate_classes: list[str]
    stuff_classes: list[str] = []
    test_image_ids: list[Id] = []


def _splits(source: Source) -> dict[str, RelationDataset]:
    """As OpenPSG does, the test split counts a repeated relation once."""
    file, folder = source.text.decode(_File), source.path.parent
    things = [name.strip() for name in file.thing_classes + file.stuff_classes]
    predicates = [name.strip() for name in file.predicate_classes]
    pictures = PictureFolders([folder / "coco", folder.parent / "coco", folder, folder / "images"])
    tested = set(file.test_image_ids)
    records: dict[bool, dict[int, Record]] = {False: {}, True: {}}
    for image in file.data:
        is_test, boxes = image.image_id in tested, range(len(image.annotations))
        if image.image_id in records[is_test]:
            raise InputError(f"{source.path}: image_id {image.image_id} is used twice.")
        with blame(source.path, f"image {image.image_id}"):
            annotations = [
                annotation(numbered(range(len(things)), box.category_id, "a category_id"), box.bbox)
                for box in image.annotations
            ]
            relations = [
                (
                    numbered(boxes, s, "a relation's subject"),
                    numbered(range(len(predicates)), p, "a relation's predicate"),
                    numbered(boxes, o, "a relation's object"),
                )
                for s, o, p in (dict.fromkeys(image.relations) if is_test else image.relations)
            ]
        records[is_test][image.image_id] = {
            "file_name": pictures.find(image.file_name),
            "image_id": image.image_id,
            "width": image.width,
            "height": image.height,
            "annotations": annotations,
            "relations": relations,
        }
    ids = ids_from_one(things), ids_from_one(predicates)
    return {
        split: RelationDataset(list(own.values()), things, predicates, *ids, protocol="vg")
        for split, own in (("train", records[False]), ("test", records[True]))
    }


def _builtin(root: Path, split: str) -> RelationDataset:
    dataset = _splits(Source(LAYOUT.find(root, "psg.json")))[split]
    dataset.records = [record for record in dataset.records if record["relations"]]
    return dataset


def _read(source: Source) -> RelationDataset:
    train, test = _splits(source).values()
    return one_split(source.path, test, bool(train.records), "psg_train") if test.records else train


FORMAT = Format(
    "PSG's JSON",
    lambda source: source.keys >= {"data", "predicate_classes"},
    _read,
    names={f"psg_{split}": partial(_builtin, split=split) for split in ("train", "test")},
    layout=LAYOUT,
)
