import json
import shutil
from collections import Counter

import numpy as np
import pytest

from relation_det import InputError
from relation_det.data import hico_vocabulary as hico
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import triplet_types
from tests.data.builders import named_relations, write_hico_mat, write_json, write_picture

PERSON, OTHER, THING = (1, 1, 10, 20), (3, 3, 12, 22), (5, 5, 30, 30)


def test_vocabulary_equals_the_published_lists(shared):
    folder = shared / "data/hico"
    rows = [line.split() for line in (folder / "hico_list_hoi.txt").read_text().splitlines()[2:]]
    assert [row[1:] for row in rows] == [
        [hico.THING_CLASSES[t.object], hico.PREDICATE_CLASSES[t.predicate]]
        for t in hico.TRIPLET_CLASSES
    ]
    valid = set(map(tuple, np.argwhere(np.load(folder / "corre_hico.npy")).tolist()))
    assert {(t.predicate, t.object) for t in hico.TRIPLET_CLASSES} == valid
    splits = json.loads((folder / "hoi_splits.json").read_text())
    coco_ids = dict(zip(splits["objects"], splits["coco_ids"], strict=True))
    assert [coco_ids[name] for name in hico.THING_CLASSES] == hico.THING_IDS
    assert [at for at, t in enumerate(hico.TRIPLET_CLASSES) if t.rare] == splits["rare"]
    assert {
        setting: sorted(map(hico.TRIPLET_CLASSES.index, unseen))
        for setting, unseen in hico.UNSEEN_CLASSES.items()
    } == splits["unseen"]


def test_published_counts(benchmarks):
    test = load_dataset("hico_test")
    types = Counter(triplet for record in test.records for triplet in triplet_types(record))
    assert (len(test.records), types.total(), len(types)) == (9658, 33405, 600)
    assert sum(not record["relations"] for record in test.records) == 112
    assert sum(triplet.rare for triplet in test.triplet_classes) == 138
    assert (len(test.thing_classes), len(test.predicate_classes)) == (80, 117)


def test_known_objects_include_those_without_boxes(benchmarks):
    sets = [
        (set(record["known_categories"]), {o for *_, o in triplet_types(record)})
        for record in load_dataset("hico_test").records
    ]
    assert all(known >= boxed for known, boxed in sets)
    assert sum(known > boxed for known, boxed in sets) == 118


def test_three_forms_agree(benchmarks, shared):
    whole = named_relations(load_dataset("hico_test"))
    for name, count in ("anno_bbox.constructed.mat", 21), ("test_hico.excerpt.json", 5):
        part = named_relations(load_dataset(shared / "data/hico" / name))
        assert len(part) == count
        assert part == {image_id: whole[image_id] for image_id in part}


def test_ppdms_training_boxes_equal_the_official_ones(root, shared):
    (root / "hico_20160224_det").mkdir()
    source = shared / "data/hico"
    shutil.copy(source / "anno_bbox.constructed.mat", root / "hico_20160224_det/anno_bbox.mat")
    official = named_relations(load_dataset("hico_train"))[1]
    assert len(official) == 4
    assert named_relations(load_dataset(source / "trainval_hico.excerpt.json"))[1] == official


def test_a_zero_shot_setting_drops_whole_pairs_from_training_only(root):
    seen, unseen = 1, 9  # Boarding and washing an airplane.
    images = [
        ("HICO_train2015_00000004.jpg", (64, 48), [(unseen, PERSON, THING)]),
        (
            "HICO_train2015_00000007.jpg",
            (64, 48),
            [(seen, PERSON, THING), (seen, OTHER, THING), (unseen, PERSON, THING)],
        ),
    ]
    test = [(name.replace("train", "test"), *rest) for name, *rest in images]
    path = write_hico_mat(root / "hico_20160224_det/anno_bbox.mat", images, test)
    train = load_dataset("hico_rf_uc_train")
    assert named_relations(train) == {
        7: [("person", (2, 2, 12, 22), "board", "airplane", (4, 4, 30, 30))]
    }
    assert len(train.records[0]["annotations"]) == 2
    assert load_dataset("hico_rf_uc_test").records == load_dataset("hico_test").records
    for setting, count in ("rf_uc", 120), ("nf_uc", 120), ("uo", 100), ("uv", 84):
        assert sum(t.unseen for t in load_dataset(f"hico_{setting}_test").triplet_classes) == count
    assert [(p.kind, p.fatal) for p in load_dataset(path).problems] == [("test split only", True)]


def ppdm_image(number, object_id=1, verb=5):
    return {
        "file_name": f"HICO_train2015_{number:08}.jpg",
        "annotations": [{"bbox": PERSON, "category_id": 1}, {"bbox": THING, "category_id": 5}],
        "hoi_annotation": [{"subject_id": 0, "object_id": object_id, "category_id": verb}],
    }


def test_ppdm_takes_sizes_from_the_pictures_and_reports_what_it_skips(root):
    folder = root / "hico_20160224_det"
    write_json(folder / "annotations/trainval_hico.json", [ppdm_image(1), ppdm_image(2, 2)])
    write_picture(folder / "images/train2015/HICO_train2015_00000001.jpg", orientation=6)
    dataset = load_dataset("hico_train")
    assert [(r["image_id"], r["width"], r["height"]) for r in dataset.records] == [(1, 64, 48)]
    assert "00000002.jpg" in dataset.problems[0].message


def test_another_dataset_in_ppdms_layout_is_not_given_hicos_names(tmp_path):
    path = write_json(tmp_path / "vcoco.json", [ppdm_image(n, verb=1) for n in range(5)])
    with pytest.raises(InputError, match="not among HICO-DET's 600"):
        load_dataset(path)


@pytest.mark.parametrize("numbers", [[0, 1], [600, 601]])
@pytest.mark.parametrize("fields", [["hoi"], ["hoi", "object", "verb"]])
def test_ones_own_class_lists_name_the_classes(tmp_path, numbers, fields):
    labels = {"hoi": numbers, "object": [0, 2], "verb": [1, 0]}
    boxes = {"boxes_h": [PERSON, PERSON], "boxes_o": [THING, OTHER]}
    file = {
        "annotation": [boxes | {field: labels[field] for field in fields}],
        "filenames": ["shed.jpg"],
        "size": [[64, 48]],
        "objects": ["ladder", "person", "pipe"],
        "verbs": ["weld", "climb"],
        "correspondence": [[numbers[0], 0, 1], [numbers[1], 2, 0]],
    }
    picture = write_picture(tmp_path / "shed.jpg")
    dataset = load_dataset(write_json(tmp_path / "labels.json", file))
    named = [(s, p, o) for s, _, p, o, _ in named_relations(dataset)[1]]
    assert named == [("person", "climb", "ladder"), ("person", "weld", "pipe")]
    assert dataset.records[0]["file_name"] == str(picture)


@pytest.mark.parametrize("name", ["labels.json", "trainval_mine.json"])
def test_ones_own_photos_keep_every_box_as_it_stands(tmp_path, name):
    image = ppdm_image(1) | {"file_name": "a.jpg"}
    image["annotations"].append({"bbox": OTHER, "category_id": 44})
    [record] = load_dataset(write_json(tmp_path / name, [image])).records
    assert [tuple(box["bbox"]) for box in record["annotations"]] == [PERSON, THING, OTHER]


def test_a_file_whose_images_are_all_left_out_is_refused(tmp_path):
    path = write_json(tmp_path / "labels.json", [ppdm_image(1, object_id=2)])
    with pytest.raises(InputError, match=r"in 1 of 1 images.*counted from 0"):
        load_dataset(path)
