import base64
import json
import shutil
from pathlib import Path

import pytest

from relation_det import InputError
from relation_det.data.catalog import load_dataset
from relation_det.data.pictures import read_pixels
from tests.data.builders import arrow, named_relations, region, task, write_json, write_picture


@pytest.fixture
def load(tmp_path):
    return lambda *tasks: load_dataset(write_json(tmp_path / "export.json", tasks))


def test_directions_and_labels(load):
    arrows = [
        arrow("a", "b", "chase", "see"),
        arrow("a", "b", "flee", direction="left"),
        arrow("a", "b", "near", direction="bi"),
    ]
    dataset = load(task(8, *arrows, region("a", "dog"), region("b", "cat ")))
    assert [f"{s} {p} {o}" for s, _, p, o, _ in named_relations(dataset)[8]] == [
        "cat flee dog",
        "cat near dog",
        "dog chase cat",
        "dog near cat",
        "dog see cat",
    ]


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ({}, [20, 20, 80, 60]),
        ({"x": 40, "y": 60, "width": -30, "height": -40}, [20, 20, 80, 60]),
        ({"x": 50, "rotation": 90}, [60, 20, 100, 80]),
    ],
)
def test_boxes(load, shape, box):
    assert load(task(1, region("a", "dog", **shape))).records[0]["annotations"][0]["bbox"] == box


def test_what_is_left_out_is_reported(load):
    polygon = {"id": "p", "type": "polygonlabels", "value": {"points": [[1, 2]]}}
    first = task(1, region("a", "dog"), region("b", " "), polygon, arrow("a", "p", "on"))
    first["annotations"][0]["result"].append(arrow("a", "a"))
    cancelled = task(2)
    cancelled["annotations"][0]["was_cancelled"] = True
    dataset = load(first, cancelled)
    assert named_relations(dataset) == {1: []}
    assert [problem.kind for problem in dataset.problems] == [
        "unlabelled task",
        "unlabelled box",
        "relation without two boxes",
        "unlabelled relation",
    ]


@pytest.mark.parametrize(("truth", "expected"), [(False, "new"), (True, "old")])
def test_one_of_several_annotations(load, truth, expected):
    annotations = [
        {"result": [region("a", "new")], "updated_at": "2024-02-01"},
        {"result": [region("a", "old")], "updated_at": "2024-01-01", "ground_truth": truth},
    ]
    assert load(task(1) | {"annotations": annotations}).thing_classes == [expected]


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("/data/upload/3/0a1b2c3d-my%20dog.jpg", "my dog.jpg"),
        ("/data/upload/3/0a1b2c3d-a.jpg", "images/0a1b2c3d-a.jpg"),
        ("/data/upload/3/0a1b2c3d-a.jpg", "media/upload/3/0a1b2c3d-a.jpg"),
        ("/data/local-files/?d=pets/b%C3%A4r.jpg", "pets/bär.jpg"),
        ("/data/local-files/?d=pets%5Ca.jpg", "pets/a.jpg"),
        ("s3://bucket/pets/a.jpg?signature=1", "a.jpg"),
    ],
)
def test_pictures_are_found_and_give_their_upright_size(load, tmp_path, url, file):
    picture = write_picture(tmp_path / file, orientation=6)
    (record,) = load(task(1) | {"data": {"photo": url, "note": "x"}}).records
    assert (record["file_name"], record["width"], record["height"]) == (str(picture), 48, 64)


def test_two_uploads_of_one_name_never_share_a_picture(load, tmp_path):
    write_picture(tmp_path / "a.jpg")
    dataset = load(*(task(n, url=f"/data/upload/1/0000000{n}-a.jpg") for n in (1, 2)))
    names = [record["file_name"] for record in dataset.records]
    assert names == [str(tmp_path / f"0000000{n}-a.jpg") for n in (1, 2)]


def test_label_studios_own_examples(shared, tmp_path):
    def example(name):
        source = json.loads((shared / f"data/label_studio/image_{name}_task.json").read_text())
        return load_dataset(write_json(tmp_path / name, source | {"data": {"image": "a.jpg"}}))

    tools = example("tools")
    assert tools.thing_classes == ["Moonwalker", "Planet"]
    assert len(tools.records[0]["annotations"]) == 4
    assert sum("relation" in problem.kind for problem in tools.problems) == 2
    assert sum(problem.kind == "not a rectangle" for problem in tools.problems) == 5
    with pytest.raises(InputError, match=r"a\.jpg is missing .* does not give its size"):
        example("bbox")
    write_picture(tmp_path / "a.jpg", (1000, 100))
    assert example("bbox").records[0]["annotations"][0]["bbox"][::2] == [508, 632]


def read_file_of(record):
    try:
        read_pixels(record)
    except InputError as error:
        return str(error)
    return record["file_name"]


@pytest.mark.parametrize(
    "url", ["/data/upload/1/0a1b2c3d-a.jpg", "/data/local-files/?d=elsewhere/a.jpg"]
)
def test_a_name_that_fits_two_pictures_is_never_guessed(load, tmp_path, url):
    write_picture(tmp_path / "images/a.jpg", (200, 100))
    write_picture(tmp_path / "images/day2/a.jpg", (200, 100), orientation=3)
    [record] = load(task(1, region("a", "dog"), url=url)).records
    assert "images/a.jpg or " in (message := read_file_of(record)) and "day2/a.jpg" in message


def test_sizes_and_other_tasks_paths_tell_equal_names_apart(load, tmp_path):
    write_picture(tmp_path / "images/a.jpg", (100, 100))
    upload, local = (
        write_picture(tmp_path / f"{folder}/a.jpg", (200, 100)) for folder in ("images/2", "new")
    )
    tasks = task(1, region("a", "dog")), task(2, url="/data/local-files/?d=new/a.jpg")
    assert list(map(read_file_of, load(*tasks).records)) == [str(upload), str(local)]


def test_a_picture_in_cloud_storage_is_found_by_its_name(load, tmp_path):
    picture = write_picture(tmp_path / "b 1.png")
    address = base64.urlsafe_b64encode(b"gs://bucket/set/b 1.png").decode()
    [record] = load(task(1, url=f"/tasks/1/resolve/?fileuri={address}")).records
    assert record["file_name"] == str(picture)


def test_tasks_that_we_do_not_read_say_so(load):
    with pytest.raises(InputError, match="video tasks are not read"):
        load(task(1, {"id": "a", "type": "videorectangle"}, url="a.mp4"))
    with pytest.raises(InputError, match="several pictures are not read"):
        load(task(1) | {"data": {"images": ["a.jpg", "b.jpg"]}})


def test_an_export_of_label_studio_1_23(tmp_path):
    """Four uploads of drawings, and a pre-annotated local file, submitted in the browser."""
    names = ["my photo (1)", "Bäume & Café, 2024!", "a very long name " * 7 + "end", "IMG_0001"]
    files = [*(f"images/{name}.png" for name in names), "new_photos/IMG_0001.png"]
    pictures = [str(write_picture(tmp_path / file, (128, 128))) for file in files]
    export = shutil.copy(Path(__file__).with_name("stored") / "label_studio_export.json", tmp_path)
    records = load_dataset(export).records
    assert [record["file_name"] for record in records] == pictures
    assert [len(record["relations"]) for record in records] == [6, 5, 2, 5, 8]
    assert records[-1]["annotations"][0]["bbox"] == [48.83, 20.11, 73.63, 45.86]
