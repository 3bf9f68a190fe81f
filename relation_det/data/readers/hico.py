"""HICO-DET (Chao et al., 2018), from any of its three forms to the same records and ids."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from relation_det.data import hico_vocabulary as vocabulary
from relation_det.data.dataset import Problem, Record, RelationDataset, triplet_types
from relation_det.data.readers import hico_forms, matlab
from relation_det.data.readers.common import (
    PictureFolders,
    blame,
    graph_fields,
    stored_pixels_record,
)
from relation_det.data.readers.format import Format, Layout, one_split
from relation_det.data.readers.hico_forms import HICO_CLASSES, OFFICIAL_NAME, Classes, HicoImage
from relation_det.data.source import Source
from relation_det.utils.errors import InputError

LAYOUT = Layout(
    ("hico_20160224_det", "hico", "hico/hico_20160224_det", "hicodet"),
    (
        "anno.mat",
        "anno_bbox.mat, or instances_{train,test}2015.json, "
        "or annotations/{trainval,test}_hico.json",
        "images/{train,test}2015/",
    ),
)


def read_hico(
    path: Path, entries: Iterable[HicoImage | Problem], classes: Classes = HICO_CLASSES
) -> RelationDataset:
    """The dataset of what one of `hico_forms` read from `path`.

    A photo of HICO-DET's has the number in its name as its id; any other has its position.
    """
    roots = [path.parent, path.parent.parent]
    roots += [root / "hico_20160224_det" for root in roots]
    official = {
        split: PictureFolders([root / "images" / f"{split}2015" for root in roots])
        for split in ("train", "test")
    }
    folders = [path.parent, *(root / "images" for root in roots[:2])]
    # Those who copy the layout keep its folders, which are all that their file's name can choose.
    splits_in_order = ("train", "test") if "train" in path.name else ("test", "train")
    folders += [folder / f"{split}2015" for split in splits_in_order for folder in folders[1:]]
    own = PictureFolders(folders)
    records: dict[int, Record] = {}
    problems, splits = [], set()
    for position, image in enumerate(entries, 1):
        if isinstance(image, Problem):
            problems.append(image)
            continue
        name = OFFICIAL_NAME.search(image.name)
        split, image_id = (name[1].lower(), int(name[2])) if name else ("", position)
        if image_id in records:
            raise InputError(f"{path}: {image.name} repeats an image's number. List each once.")
        with blame(path, image.name):
            graph = graph_fields(image.triplets, image.entities)
        file_name = official.get(split, own).find(image.name)
        records[image_id] = stored_pixels_record(file_name, image_id, image.size) | graph
        splits.add(split)
    ordered = [records[image_id] for image_id in sorted(records)]
    is_benchmark = "" not in splits and classes is HICO_CLASSES
    # HICO-DET's own files have a few faults, which QPIC passes over. Many show a misreading.
    tolerated = max(len(ordered) // 10, is_benchmark)
    if problems and (len(problems) > tolerated or not ordered):
        total = len(problems) + len(ordered)
        raise InputError(
            f"{path}: in {len(problems)} of {total} images, as here: {problems[0].message}"
        )
    if classes is HICO_CLASSES:
        problems += _foreign_triplets(path, ordered, tolerated)
    labels = next((root / "anno.mat" for root in roots if (root / "anno.mat").is_file()), None)
    if labels and splits == {"test"} and is_benchmark:
        _add_known_categories(records, labels)
    return RelationDataset(
        ordered,
        list(classes.things),
        list(classes.predicates),
        list(classes.thing_ids),
        list(classes.predicate_ids),
        triplet_classes=list(classes.triplets),
        protocol="hico",
        is_benchmark=is_benchmark,
        problems=problems,
    )


def with_unseen_classes(dataset: RelationDataset, setting: str, train: bool) -> RelationDataset:
    """A zero-shot setting. Training loses each pair with an unseen label, and emptied images."""
    unseen = {triplet[:3] for triplet in vocabulary.UNSEEN_CLASSES[setting]}
    classes = [t._replace(unseen=t[:3] in unseen) for t in dataset.triplet_classes]
    records = dataset.records
    if train:
        records = [_without_unseen_pairs(record, unseen) for record in records]
        records = [record for record in records if record["relations"]]
    return replace(dataset, records=records, triplet_classes=classes)


def _without_unseen_pairs(record: Record, unseen: set[tuple[int, int, int]]) -> Record:
    labelled = zip(record["relations"], triplet_types(record), strict=True)
    dropped = {(s, o) for (s, _, o), triplet in labelled if triplet in unseen}
    if not dropped:
        return record
    entities = [(box["category_id"], tuple(box["bbox"])) for box in record["annotations"]]
    return record | graph_fields(
        (entities[s], p, entities[o]) for s, p, o in record["relations"] if (s, o) not in dropped
    )


def _foreign_triplets(path: Path, records: list[Record], tolerated: int) -> Iterator[Problem]:
    types = {triplet[:3] for triplet in vocabulary.TRIPLET_CLASSES}
    foreign = [r for r in records if not types.issuperset(triplet_types(r))]
    if len(foreign) > tolerated:
        raise InputError(
            f"{path}: the triplets of {len(foreign)} images are not among HICO-DET's 600 classes. "
            "For another dataset, write scene-graph JSON, which carries its own class names."
        )
    for record in foreign:
        message = f"{record['file_name']} has a triplet that is not among the 600 classes."
        yield Problem("triplet of no HICO-DET class", message, image_id=record["image_id"])


def _add_known_categories(records: dict[int, Record], path: Path) -> None:
    """The Known Object setting follows the image-level labels, which also cover unboxed objects."""
    objects = np.array([triplet.object for triplet in vocabulary.TRIPLET_CLASSES])
    with blame(path, "anno_test"):
        present = matlab.read_variable(path, "anno_test").T == 1
        names = matlab.cells(matlab.read_variable(path, "list_test"))
        for name, classes in zip(names, present, strict=True):
            number = OFFICIAL_NAME.search(name)
            if number and int(number[2]) in records:
                records[int(number[2])]["known_categories"] = sorted(set(objects[classes].tolist()))


def _recognises(source: Source) -> bool:
    return bool(
        matlab.variables_of(source).keys() & {"bbox_train", "bbox_test", "anno_test"}
        or "hoi_annotation" in source.entry_keys
        or (source.keys & {"filenames", "annotation"} and not source.is_coco)
    )


def _read(source: Source) -> RelationDataset:
    path = source.path
    if source.entry_keys:
        return read_hico(path, hico_forms.ppdm_images(path, source.text))
    if source.is_json:
        return read_hico(path, *hico_forms.zhang_images(path, source.text))
    sizes = matlab.variables_of(source)
    if not (splits := [split for split in ("test", "train") if sizes.get(f"bbox_{split}")]):
        raise InputError(f"{path} has HICO's labels but no boxes. Give anno_bbox.mat.")
    dataset = read_hico(path, hico_forms.official_images(path, splits[0]))
    return one_split(path, dataset, len(splits) == 2, "hico_train")


def _builtin(root: Path, split: str, setting: str | None) -> RelationDataset:
    ppdm = "trainval_hico.json" if split == "train" else "test_hico.json"
    zhang = f"instances_{split}2015.json"
    path = LAYOUT.find(
        root, "anno_bbox.mat", zhang, f"annotations/{zhang}", f"annotations/{ppdm}", ppdm
    )
    if path.suffix == ".mat":
        dataset = read_hico(path, hico_forms.official_images(path, split))
    else:
        dataset = _read(Source(path))
    return with_unseen_classes(dataset, setting, split == "train") if setting else dataset


FORMAT = Format(
    "HICO-DET",
    _recognises,
    _read,
    suffixes=(".json", ".mat"),
    names={
        "_".join(filter(None, ("hico", setting, split))): partial(
            _builtin, split=split, setting=setting
        )
        for setting in (None, *vocabulary.UNSEEN_CLASSES)
        for split in ("train", "test")
    },
    layout=LAYOUT,
)
