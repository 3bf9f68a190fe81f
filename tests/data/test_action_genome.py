import os
import pickle
import random

import numpy as np
import pytest

from relation_det import InputError
from relation_det.data.catalog import load_dataset
from relation_det.data.compositional import compositional_split
from relation_det.data.dataset import types_in
from relation_det.data.pictures import read_frame
from relation_det.data.readers.safe_pickle import as_list, read_pickle
from relation_det.data.writer import write_scene_graph
from tests.data import builders
from tests.data.builders import ag_object, write_action_genome


def frames(video, numbers, **options):
    return {f"{video}.mp4/{number:06}.png": [ag_object(**options)] for number in numbers}


def test_the_real_records(benchmarks):
    train = load_dataset("ag_train")
    assert (len(train.thing_classes), len(train.predicate_classes)) == (36, 26)
    assert train.reversed_predicates[::5] == ["above", "in"]
    assert [record["frame_id"] for record in train.records] == [680, 689, 701, 719]
    first = builders.named_relations(train)[train.records[0]["image_id"]]
    assert [row[2] for row in first] == ["holding", "infrontof", "lookingat"]
    assert {(row[0], row[3]) for row in first} == {("person", "dish")}
    assert first[0][4] == pytest.approx((68.135, 124.977, 90.499, 144.519), abs=1e-3)


@pytest.mark.parametrize("protocol", [0, 2, 3, 4, 5])
def test_order_filters_and_splits(root, protocol):
    objects = frames("B", [30, 4, 100, 7]) | frames("SHORT", [1, 2]) | frames("B", [5], bbox=None)
    objects |= frames("A", [3, 2, 1], split="test") | frames("B", [6], bbox=(0, 0, 16, 40))
    write_action_genome(root, objects, nobody=["B.mp4/000007.png"], protocol=protocol)

    def places(name):
        return [(r["video_id"], r["frame_id"], r["image_id"]) for r in load_dataset(name).records]

    assert places("ag_test") == [(1, 1, 1), (1, 2, 2), (1, 3, 3)]
    assert places("ag_train") == [(2, 4, 4), (2, 6, 6), (2, 30, 8), (2, 100, 9)]
    assert places("ag_sgdet_train") == [(2, 4, 4), (2, 30, 8), (2, 100, 9)]
    assert builders.named_relations(load_dataset("ag_test"))[1] == [
        ("person", (1, 2, 40, 45), name, "phonecamera", (5, 6, 25, 36))
        for name in ("infrontof", "lookingat", "p5")
    ]


def test_frames_come_from_the_folder_or_the_video_even_after_convert(root):
    write_action_genome(root, frames("A", [1, 9, 20, 30]))
    builders.write_video(root / "ag/videos/A.mp4")
    builders.write_picture(root / "ag/frames/A.mp4/000009.png")
    write_scene_graph(load_dataset("ag_train"), root / "out/ag.json")
    for name in "ag_train", root / "out/ag.json":
        pictures = [read_frame(record) for record in load_dataset(name).records]
        assert pictures.pop(1)[0, 0].tolist() == [0, 128, 128]
        assert list(map(builders.shown_number, pictures)) == [1, 20, 30]


def test_an_unknown_name_is_named(root):
    write_action_genome(root, frames("A", [1, 2, 3], name="zebra"))
    with pytest.raises(InputError, match=r'A.mp4/000001.png: "zebra" is not in object_classes'):
        load_dataset("ag_train")


def test_a_pickle_cannot_run_code(root):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(root / "ran"),)

    write_action_genome(root, {"A.mp4/1.png": MakesFolder()})
    with pytest.raises(InputError, match="mkdir, which is refused"):
        load_dataset("ag_train")
    assert not (root / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_arrays_equal_numpys_own(tmp_path, protocol):
    grid = np.arange(6).reshape(2, 3)
    arrays = [grid.astype(">f4"), grid.T, grid.astype(np.uint8), grid[:0], grid > 2]
    (tmp_path / "a").write_bytes(pickle.dumps([arrays, np.array([{}])], protocol))
    read, objects = read_pickle(tmp_path / "a")
    assert list(map(as_list, read)) == [array.tolist() for array in arrays]
    with pytest.raises(ValueError, match="not plain numbers"):
        as_list(objects)


def test_compositional_split(root):
    draw, objects = random.Random(0), {}
    for video in range(240):
        name, contact = draw.choice(["phone/camera", "bag", "book"]), f"p{draw.randrange(5, 22)}"
        split = "test" if video % 4 == 0 else "train"
        objects |= frames(video, [1, 2, 3], name=name, contact=contact, split=split)
    write_action_genome(root, objects)
    full, full_test = load_dataset("ag_train"), load_dataset("ag_test")
    train, test = load_dataset("ag_compositional_train"), load_dataset("ag_compositional_test")

    assert test.records == full_test.records
    unseen = {triplet[:3] for triplet in test.triplet_classes if triplet.unseen}
    assert unseen == types_in(test.records) - types_in(train.records)
    assert len(unseen) == np.ceil(len(test.triplet_classes) * 80 / 499)
    for role in range(3):
        assert {t[role] for t in types_in(train.records)} == {
            t[role] for t in types_in(full.records)
        }
    videos = {record["video_id"] for record in train.records}
    assert train.records == [record for record in full.records if record["video_id"] in videos]
    assert compositional_split(full, full_test)[0] == train
    assert any(compositional_split(full, full_test, seed)[0] != train for seed in (1, 2, 3))
