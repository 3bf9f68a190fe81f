import html
import json
import re

import numpy as np
import pytest
from PIL import Image

from relation_det import InputError
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.data.problems import require_trainable
from relation_det.visualization.picture import PALETTE
from tests.data.builders import region, scene_graph, write_json, write_picture


@pytest.fixture
def inspect(tmp_path, capsys):
    write_picture(tmp_path / "a.jpg")

    def run(graph, *options, status=0):
        path = write_json(tmp_path / "a.json", graph)
        assert main(["inspect", str(path), *map(str, options)]) == status
        return capsys.readouterr().out

    return run


def kinds(text):
    return {problem["kind"]: problem["count"] for problem in json.loads(text)["problems"]}


def test_a_clean_dataset(inspect):
    summary = json.loads(inspect(scene_graph(), "--json", "--check"))
    assert list(summary["counts"].values()) == [1, 0, 2, 2, 2, 2, 2]
    assert summary["triplets"][0] == {"name": "person - ride - horse", "count": 1}
    assert "No problems found" in inspect(scene_graph())


def test_every_problem_is_listed_in_one_run(inspect, tmp_path):
    graph = scene_graph()
    write_picture(tmp_path / "large.jpg", (100, 100))
    (tmp_path / "text.jpg").write_text("hello")
    names = "gone.jpg", "large.jpg", "text.jpg", "a.jpg"
    graph["images"] += [
        graph["images"][0] | {"id": n, "file_name": f} for n, f in enumerate(names, 4)
    ]
    box, relation = graph["annotations"][0], graph["rel_annotations"][0]
    graph["annotations"] += [
        box | {"id": 1, "bbox": [50, 0, 30, 9]},
        box | {"id": 2, "bbox": [5, 5, 0, 9]},
        box | {"id": 3, "category_id": 99},
    ]
    graph["rel_annotations"] += [relation | {"object_id": end} for end in (20, 10, 98, 97)]
    graph["categories"].append({"id": 8, "name": "Horse"})
    assert kinds(inspect(graph, "--json", "--check", status=1)) == {
        "dangling id": 3,
        "missing file": 1,
        "size disagrees": 1,
        "unreadable file": 1,
        "repeated picture": 1,
        "repeated class name": 1,
        "box outside the picture": 1,
        "empty box": 1,
        "repeated relation": 1,
        "box related to itself": 1,
    }
    assert "gone.jpg is missing" in inspect(graph)


def test_only_decoding_finds_a_cut_file(inspect, tmp_path):
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-20])
    assert kinds(inspect(scene_graph(), "--json")) == {}
    assert kinds(inspect(scene_graph(), "--json", "--decode")) == {"unreadable file": 1}


def test_the_page_keeps_names_as_text(inspect, tmp_path):
    graph = scene_graph()
    graph["categories"][0]["name"] = "<script>\x1b[2J"
    assert "\x1b" not in inspect(graph, "--output", tmp_path / "out")
    page = (tmp_path / "out/inspection.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert 'src="sample_01.jpg"' in page
    assert (tmp_path / "out/sample_01.jpg").is_file()


def pictures_of_problems(folder):
    """Each listed problem's text, and the colours of entities that its picture shows."""
    page = (folder / "inspection.html").read_text()
    found = {}
    for file, text in re.findall(
        r'<li>(?:<a href="(problems/.*?)".*?</a>)?(.*)', page.split("<h2>")[1]
    ):
        pixels = np.asarray(Image.open(folder / file), int) if file else np.zeros((1, 1, 3))
        found[html.unescape(text)] = sum(
            (abs(pixels - colour).max(-1) < 15).sum() > 200 for colour in PALETTE[:3]
        )
    return found


def test_each_problem_shows_its_picture_and_its_relation(inspect, tmp_path):
    graph = scene_graph()
    relation = graph["rel_annotations"][0]
    graph["rel_annotations"] += [relation | {"object_id": end} for end in (20, 10, 98)]
    graph["images"].append(graph["images"][0] | {"id": 77, "file_name": "gone.jpg"})
    inspect(graph, "--output", tmp_path)
    shown = pictures_of_problems(tmp_path)
    for words, boxes in {
        "<person, ride, horse> is labelled 2 times": 2,
        "<person, ride, person> has one box": 1,
        "object_id 98": 1,
        "gone.jpg": 0,
    }.items():
        assert [count for text, count in shown.items() if words in text] == [boxes]


def test_an_unlabelled_relation_of_label_studio_is_shown(inspect, tmp_path):
    results = [
        region("a", "person"),
        region("b", "horse"),
        {"from_id": "a", "to_id": "b", "type": "relation"},
    ]
    inspect(
        [{"data": {"image": "a.jpg"}, "annotations": [{"result": results}]}], "--output", tmp_path
    )
    assert (
        pictures_of_problems(tmp_path)[
            "task 1: the relation from a to b is left out. Give it a label."
        ]
        == 2
    )


def test_a_second_run_replaces_only_its_own_files(inspect, tmp_path):
    inspect(scene_graph(), "--output", tmp_path)
    inspect(scene_graph(), "--output", tmp_path, "--samples", 0)
    assert not (tmp_path / "sample_01.jpg").exists()
    (tmp_path / "sample_01.jpg").write_text("mine")
    inspect(scene_graph(), "--output", tmp_path, status=2)
    assert (tmp_path / "sample_01.jpg").read_text() == "mine"


def test_the_trainers_check(tmp_path):
    def check(name, graph):
        require_trainable(load_dataset(write_json(tmp_path / name, graph)), name)

    with pytest.raises(InputError, match=r"a\.jpg is missing"):
        check("a", scene_graph())
    write_picture(tmp_path / "a.jpg")
    check("a", scene_graph())
    with pytest.raises(InputError, match="No image has a relation"):
        check("b", scene_graph() | {"rel_annotations": []})
    fractions = [box | {"bbox": [0.1, 0.2, 0.5, 0.5]} for box in scene_graph()["annotations"]]
    with pytest.raises(InputError, match="fractions of the picture"):
        check("c", scene_graph() | {"annotations": fractions})
