"""VG150's HDF5 files, PSG's JSON and Visual Genome's own; and how a format is added."""

import json
import shutil
import sys

import h5py
import numpy as np
import pytest
import torch

from relation_det import InputError
from relation_det.data import formats, readers
from relation_det.data.catalog import load_dataset
from relation_det.data.problems import require_trainable
from relation_det.data.writer import to_scene_graph
from relation_det.metrics import evaluate
from relation_det.utils.json_text import json_text
from tests.data.builders import (
    VG150_IMAGE,
    named_relations,
    psg,
    scene_graph,
    visual_genome,
    write_json,
    write_picture,
    write_vg150,
)
from tests.metrics.scenes import perfect_rows

_, BOXES, RELATIONS = VG150_IMAGE


def test_vg150_boxes_are_truncated_scaled_clipped_and_inclusive(root):
    write_vg150(root / "vg", [(0, BOXES[::-1], RELATIONS[:1]), VG150_IMAGE])
    picture = write_picture(root / "vg/VG_100K_2/1593.jpg", (512, 400))
    dataset = load_dataset("vg150_test")
    # The man's x1 is -1.5, which becomes -1, so x2 is 12. His y2 passes the picture's edge.
    hat, man = ("hat", (40, 20, 61.5, 31)), ("man", (0, 385, 7, 400))
    assert named_relations(dataset) == {1593: [(*hat, "on", *man)] * 2 + [(*man, "of", *hat)]}
    assert (dataset.protocol, dataset.thing_ids) == ("vg", [1, 2, 3])
    assert dataset.records[0]["file_name"] == str(picture)
    with pytest.raises(InputError, match="first 5,000"):
        load_dataset("vg150_train")


def test_vg150_splits_count_only_images_with_relations(root):
    usable, bare = (0, BOXES, RELATIONS), [(0, [], []), (0, BOXES, []), (2, BOXES, [])]
    path = write_vg150(root / "vg", [*bare, *[usable] * 5002, VG150_IMAGE])
    train, val, test = (load_dataset(f"vg150_{split}") for split in ("train", "val", "test"))
    ids = [[record["image_id"] for record in one.records] for one in (train, val, test)]
    assert (ids[0], len(ids[1]), ids[1][0], ids[2]) == ([6598, 6599], 5000, 1595, [6600])
    assert load_dataset(path).records == test.records
    with pytest.raises(InputError, match="Train on vg150_train"):
        require_trainable(load_dataset(path), "it")


@pytest.mark.parametrize("form", ["legacy", "zip", "json", "absent"])
def test_vg150_zero_shot_list(root, shared, form):
    write_vg150(
        root / "vg", [(2, [(50, 50, 9, 9, 1), (90, 90, 9, 9, 22)], [(0, 1, 22), (1, 0, 22)])]
    )
    shutil.copy(shared / "data/vg/VG-SGG-dicts-with-attri.json", root / "vg")
    listed = json.loads((shared / "data/vg/zeroshot_triplets.json").read_text())
    if form == "json":
        write_json(root / "vg/zeroshot_triplet.json", listed)
    elif form != "absent":
        file = root / "vg/zeroshot_triplet.pytorch"
        torch.save(torch.tensor(listed), file, _use_new_zipfile_serialization=form == "zip")
    dataset = load_dataset("vg150_test")
    truth = to_scene_graph(dataset)
    result = evaluate("vg", truth, perfect_rows(json.loads(json_text(truth).data))[:1], "predcls")
    assert (result["with/R@20"], result["with/mR@20"]) == pytest.approx((50, 1))
    if form == "absent":
        assert "with/unseen/R@20" not in result
        assert "zeroshot_triplet.pytorch" in dataset.problems[0].message
    else:
        assert [[t.subject, t.object, t.predicate] for t in truth.triplet_categories] == listed
        assert result["with/unseen/R@20"] == 100


def test_vg150_zero_shot_list_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    path = write_vg150(tmp_path, [VG150_IMAGE])
    torch.save(Trap(), tmp_path / "zeroshot_triplet.pytorch")
    with pytest.raises(InputError, match="no plain tensor"):
        load_dataset(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": [[1], [9]]}, "class 9"),
        ({"labels": [[1]]}, "number of boxes"),
        ({"relationships": [[0, 1], [0, 2], [1, 0]]}, r"relationships\[1\]"),
        ({"img_to_last_box": [2]}, "do not fit"),
        ({"boxes_1024": np.full((2, 4), np.nan)}, "whole numbers"),
        ({"predicates": h5py.ExternalLink("other.h5", "predicates")}, 'no table "predicates"'),
        ({"sizes": [(5, 5)] * 2}, "by position"),
    ],
)
def test_vg150_faults(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(write_vg150(tmp_path, [VG150_IMAGE], **changes))


def test_an_hdf5_table_may_not_expand_without_end(tmp_path):
    path = write_vg150(tmp_path, [VG150_IMAGE])
    with h5py.File(path, "a") as file:
        del file["labels"]
        file.create_dataset("labels", (10**11, 1), np.int32, chunks=True)
    with pytest.raises(InputError, match="expands"):
        load_dataset(path)


def test_psg(root):
    content = psg()
    content["data"].append(content["data"][0] | {"image_id": "9", "relations": []})
    path = write_json(root / "psg/psg.json", content)
    picture = write_picture(root / "coco/val2017/7.jpg")
    riding = "person", (10, 5, 30, 40), "riding", "horse", (20, 20, 60, 45)
    test = load_dataset("psg_test")
    assert named_relations(test) == {7: [(*riding[3:], "on", "grass", (0, 30, 64, 48)), riding]}
    assert (test.protocol, test.records[0]["file_name"]) == ("vg", str(picture))
    assert named_relations(load_dataset("psg_train")) == {8: [riding] * 2}
    with pytest.raises(InputError, match="Train on psg_train"):
        require_trainable(load_dataset(path), "it")
    content["data"][0]["annotations"][0]["bbox_mode"] = 0.0
    write_json(path, content | {"test_image_ids": []})
    assert list(named_relations(load_dataset(path))) == [7, 8, 9]
    content["data"][0]["annotations"][0]["bbox_mode"] = 1
    with pytest.raises(InputError, match=r"data\[0\].annotations\[0\]: bbox_mode"):
        load_dataset(write_json(path, content))


def test_visual_genomes_own_json(tmp_path):
    write_json(tmp_path / "image_data.json", [{"id": 4, "width": 30, "height": 40}])
    picture = write_picture(tmp_path / "images2/VG_100K_2/5.jpg")
    dataset = load_dataset(write_json(tmp_path / "relationships.json", visual_genome()))
    wears = "man", (1, 2, 11, 22), "wears", "top hat", (3, 0, 8, 4)
    assert named_relations(dataset) == {4: [wears], 5: [wears]}
    assert [(r["width"], len(r["annotations"])) for r in dataset.records] == [(30, 2), (64, 3)]
    assert (dataset.protocol, dataset.records[1]["file_name"]) == ("vg", str(picture))
    assert "image 5: relationships[1]" in dataset.problems[0].message


@pytest.mark.parametrize(("folder", "names"), [("psg", "fog"), ("visual_genome", "lamp")])
def test_users_files(shared, folder, names):
    dataset = load_dataset(shared / "data/users" / folder / "labels.json")
    assert [relation[::3] for relation in named_relations(dataset)[11]] == [
        ("crate", names),
        ("otter", "crate"),
    ]
    require_trainable(dataset, folder)


def test_vg150_as_scene_graph_json_is_scored_under_vg(shared, tmp_path):
    names = json.loads((shared / "data/vg/VG-SGG-dicts-with-attri.json").read_text())
    content = scene_graph()
    content["rel_annotations"][0]["predicate_id"] = 1
    content["rel_categories"] = [{"id": 0, "name": "__background__"}]
    content["rel_categories"] += [
        {"id": i, "name": n} for n, i in names["predicate_to_idx"].items()
    ]
    assert load_dataset(write_json(tmp_path / "a.json", content)).protocol == "vg"
    content["rel_categories"][2]["name"] = "my own"
    assert load_dataset(write_json(tmp_path / "b.json", content)).protocol == "vrd"


@pytest.mark.parametrize("name", ["gqa/labels.json", "open_images/labels.csv"])
def test_any_other_format_gets_the_list_of_ours(shared, name):
    with pytest.raises(InputError, match=r"We read: .*PSG.*VG150.*VRD"):
        load_dataset(shared / "data/users" / name)


def test_a_new_format_is_one_module(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "from relation_det.data.readers.format import Format\n"
        "FORMAT = Format('Mine', lambda source: 'mine' in source.keys, lambda source: 'read')"
    )
    monkeypatch.setattr(readers, "__path__", [*readers.__path__, str(tmp_path)])
    monkeypatch.setattr(formats, "FORMATS", formats.find_formats())
    del sys.modules[f"{readers.__name__}.mine"]
    assert formats.read_annotation_file(write_json(tmp_path / "a.json", {"mine": 1})) == "read"
    with pytest.raises(InputError, match="Mine"):
        formats.read_annotation_file(write_json(tmp_path / "a.json", {"yours": 1}))
