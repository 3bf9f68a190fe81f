import json
import shutil
from pathlib import Path

import pytest

from relation_det import InputError
from relation_det.data import vrd_vocabulary
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import triplet_types, types_in
from relation_det.data.pictures import read_frame
from relation_det.data.writer import write_scene_graph
from tests.data.builders import named_relations, write_json, write_picture, write_vrd


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vrd_train", (4000, 220, 30355, 6672, 494, 83)),
        ("vrd_test", (1000, 45, 7638, 2747, 160, 26)),
    ],
)
def test_published_counts(benchmarks, name, expected):
    records = load_dataset(name).records
    relations = [record["relations"] for record in records]
    assert expected == (
        len(records),
        relations.count([]),
        sum(map(len, relations)),
        len(types_in(records)),
        sum(len(each) - len(set(each)) for each in relations),
        sum(s == o for each in relations for s, _, o in each),
    )


def test_zero_shot_subset(benchmarks):
    test = load_dataset("vrd_test")
    unseen = {triplet[:3] for triplet in test.triplet_classes if triplet.unseen}
    assert len(unseen) == 1029
    assert sum(t in unseen for record in test.records for t in triplet_types(record)) == 1169
    assert test.thing_classes == vrd_vocabulary.THING_CLASSES
    assert test.predicate_classes == vrd_vocabulary.PREDICATE_CLASSES


def test_validation_split(benchmarks):
    whole, train, val = (load_dataset(f"vrd_{n}") for n in ("train", "train_split", "val"))
    assert (len(train.records), len(val.records)) == (3700, 300)
    assert named_relations(train) | named_relations(val) == named_relations(whole)
    unseen = {triplet[:3] for triplet in val.triplet_classes if triplet.unseen}
    assert unseen == types_in(val.records) - types_in(train.records)
    # Users compare runs across versions, so the split must never move.
    assert sum(record["image_id"] for record in val.records) == 589874


def test_boxes_names_and_ids(root):
    path = write_vrd(root / "vrd")
    write_json(path, {"z.jpg": []} | json.loads(path.read_text()))
    picture = write_picture(root / "vrd/sg_dataset/sg_test_images/a.JPG")
    dataset = load_dataset("vrd_test")
    assert named_relations(dataset) == {
        1: [("person", (10, 0, 30, 20), "ride", "horse", (20, 4, 64, 48))],
        2: [],
    }
    assert dataset.records[0]["file_name"] == str(picture)
    assert [record["width"] for record in dataset.records] == [64, 0]
    assert load_dataset(path) == dataset


def test_a_negative_class_does_not_wrap_round(root):
    path = write_vrd(root / "vrd")
    path.write_text(path.read_text().replace('"predicate": 1', '"predicate": -1'))
    with pytest.raises(InputError, match=r"a\.png: a predicate is -1, not one of 0 to 1"):
        load_dataset("vrd_test")


def test_the_rotated_photo_keeps_its_stored_pixels_through_convert(root, shared):
    photo = shared / "data/vrd/194654941_052c0bd67f_o.jpg"
    write_vrd(root / "vrd", {photo.name: []})
    (root / "vrd/sg_test_images").mkdir()
    shutil.copy(photo, root / "vrd/sg_test_images")
    write_scene_graph(load_dataset("vrd_test"), root / "elsewhere/a.json")
    for name in "vrd_test", root / "elsewhere/a.json":
        assert read_frame(load_dataset(name).records[0]).shape == (960, 1280, 3)


def test_four_formats_agree_on_three_photos(shared):
    def by_photo(path):
        dataset = load_dataset(shared / "data" / path)
        relations = named_relations(dataset)
        return {
            Path(r["file_name"]).name: (len(r["annotations"]), relations[r["image_id"]])
            for r in dataset.records
        }

    expected = by_photo("vrd/coco_style.constructed.json")
    assert sum(boxes for boxes, _ in expected.values()) == 12
    assert sum(len(relations) for _, relations in expected.values()) == 21
    assert by_photo("label_studio/export.constructed.json") == expected
    assert by_photo("unrel/annotations.constructed.mat") == expected
    vrd = by_photo("vrd_small/vrd/annotations_test.json")
    assert {name: vrd[name] for name in expected} == expected


def test_unrel_has_vrds_classes_and_marks_what_vrd_lacks(benchmarks):
    unrel, train = load_dataset("unrel_test"), load_dataset("vrd_train")
    assert (unrel.thing_classes, unrel.thing_ids) == (train.thing_classes, train.thing_ids)
    assert unrel.predicate_classes == train.predicate_classes
    assert (unrel.protocol, len(unrel.triplet_classes)) == ("unrel", 21)
    unseen = {triplet[:3] for triplet in unrel.triplet_classes if triplet.unseen}
    assert unseen == types_in(unrel.records) - types_in(train.records) != set()


def test_unrel_with_vrds_test_images(benchmarks):
    both = load_dataset("unrel_vrd_test")
    assert len({record["image_id"] for record in both.records}) == 1003
    assert sum(len(record["relations"]) for record in both.records) == 21 + 7638
    assert both.triplet_classes == load_dataset("unrel_test").triplet_classes
