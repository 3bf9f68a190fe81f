import json
from dataclasses import replace
from pathlib import Path

import pytest

from relation_det import InputError
from relation_det.data.catalog import load_dataset
from relation_det.data.pictures import read_frame
from relation_det.data.writer import write_scene_graph
from tests.data.builders import named_relations, scene_graph, write_json, write_picture

STORED = Path(__file__).with_name("converted.json")


def test_sparse_ids_and_id_zero(tmp_path):
    dataset = load_dataset(write_json(tmp_path / "a.json", scene_graph()))
    assert (dataset.thing_ids, dataset.predicate_ids) == ([0, 7], [0, 5])
    horse, person = ("horse", (10, 20, 40, 45)), ("person", (15.5, 2, 25.5, 32))
    assert named_relations(dataset) == {3: [(*horse, "near", *person), (*person, "ride", *horse)]}


def test_sgg_benchmarks_background_and_bare_names(tmp_path):
    graph = scene_graph() | {"rel_categories": ["__background__", "ride"]}
    graph["categories"].append({"id": 1, "name": "__background__"})
    graph["rel_annotations"] = [graph["rel_annotations"][0] | {"predicate_id": 2}]
    dataset = load_dataset(write_json(tmp_path / "_annotations.coco.json", graph))
    assert (dataset.thing_classes, dataset.predicate_classes) == (["person", "horse"], ["ride"])
    assert dataset.records[0]["relations"] == [(1, 0, 0)]


def test_frames_stand_together_in_order(tmp_path):
    places = [
        {"video_id": "b", "frame_id": 9},
        {},
        {"video_id": 0},
        {"video_id": "b", "frame_id": 2},
    ]
    images = [
        {"id": n, "file_name": "a.jpg", "width": 1, "height": 1} | place
        for n, place in enumerate(places)
    ]
    dataset = load_dataset(write_json(tmp_path / "a.json", {"images": images}))
    assert [record["image_id"] for record in dataset.records] == [3, 0, 1, 2]


def test_windows_paths_and_unknown_sizes(tmp_path):
    graph = scene_graph()
    graph["images"][0] |= {"file_name": "photos\\a.jpg", "width": 0, "height": 0}
    write_picture(tmp_path / "photos/a.jpg")
    assert load_dataset(write_json(tmp_path / "a.json", graph)).records[0]["width"] == 64


def test_a_dangling_id_is_an_error(tmp_path):
    graph = scene_graph()
    graph["rel_annotations"][1]["object_id"] = 99
    with pytest.raises(InputError, match=r"rel_annotations\[1\]: object_id 99"):
        load_dataset(write_json(tmp_path / "a.json", graph))


def test_paths_survive_a_linked_output_folder(tmp_path):
    write_picture(tmp_path / "a.jpg")
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    source = write_json(tmp_path / "a.json", scene_graph())
    write_scene_graph(load_dataset(source), tmp_path / "link/b.json")
    assert read_frame(load_dataset(tmp_path / "link/b.json").records[0]).shape == (48, 64, 3)


def test_a_stored_conversion_still_reads_and_is_written_the_same(tmp_path):
    """Users keep converted files, so this one, with every optional field, must keep its meaning."""
    path = write_json(tmp_path / "a.json", json.loads(STORED.read_text()))
    dataset = load_dataset(path)
    assert vars(replace(dataset, records=[])) == {
        "records": [],
        "is_benchmark": False,
        "has_own_ids": True,
        "thing_classes": ["person", "cup"],
        "predicate_classes": ["holding", "in front of"],
        "thing_ids": [1, 47],
        "predicate_ids": [1, 2],
        "predicate_groups": ["contacting", "spatial"],
        "reversed_predicates": ["in front of"],
        "triplet_classes": [(0, 0, 1, True, False), (0, 1, 1, False, True)],
        "protocol": "hico",
        "problems": [],
    }
    photo, frame = dataset.records
    assert (photo["apply_exif"], photo["known_categories"]) == (False, [1])
    assert photo["relations"] == [(0, 0, 1), (0, 1, 1)]
    assert (frame["video_file"], frame["frame_id"]) == (str(tmp_path / "videos/a.mp4"), 12)
    write_scene_graph(dataset, tmp_path / "b.json")
    assert json.loads((tmp_path / "b.json").read_text()) == json.loads(STORED.read_text())
