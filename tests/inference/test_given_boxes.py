"""Boxes that users bring come back as they were, however they were handed over."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances

from relation_det import InputError, Predictor
from relation_det.cli.main import main
from relation_det.data.box_files import read_box_file
from relation_det.data.catalog import load_dataset
from relation_det.inference.given_boxes import BoxFinder
from relation_det.structures import MAX_BOXES
from tests.data.builders import write_json
from tests.inference.scenes import passing_block, save, write_video
from tests.tiny import OFFLINE_NAMES, save_model, tiny_model

PHOTO = np.random.default_rng(0).integers(0, 255, (100, 200, 3), np.uint8)
BOXES = [[20, 10, 60, 90], [30.5, 10, 50.5, 30], [100, 40, 180, 80]]
NAMES = ["Worker", "hard hat", "horse"]
SIZES = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in BOXES]
COCO = {
    "images": [{"id": 7, "file_name": "a.png", "width": 200, "height": 100}],
    "categories": [{"id": 2 * at + 1, "name": name} for at, name in enumerate(NAMES)],
    "annotations": [
        {"id": at, "image_id": 7, "category_id": 2 * at + 1, "bbox": box}
        for at, box in enumerate(SIZES)
    ],
}
YOLO = "0 0.2 0.5 0.2 0.8\n1 0.2025 0.2 0.1 0.2\n2 0.7 0.6 0.4 0.4\n"


@pytest.fixture(scope="module", params=["finetune/given_boxes", "quick/pst_tiny"])
def weights(request, tmp_path_factory):
    model = tiny_model(request.param, *OFFLINE_NAMES)
    model.embed_class_names()
    return save_model(model, tmp_path_factory.mktemp("model") / "model.pth")


@pytest.fixture(scope="module")
def predictor(weights):
    return Predictor(weights, min_score=0)


@pytest.fixture(autouse=True)
def photo_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("images/a.png"), PHOTO)


def entities(graph):
    return [(one.name, np.round(one.box, 6).tolist()) for one in graph.entities]


def triplets(graph):
    return [(r.subject.name, r.predicate, r.object.name, round(r.score, 4)) for r in graph]


def predict(weights, *arguments):
    return main(
        ["predict", "--weights", str(weights), "--min-score", "0", *arguments, "--output", "out"]
    )


def test_boxes_names_and_scores_come_back_unchanged(predictor):
    boxes, names = [*BOXES, BOXES[0], [-5.25, 0, 230, 100]], [*NAMES, "Worker", "野原"]
    graph = predictor(PHOTO, boxes=boxes, classes=names, scores=[1, 0.5, 0.25, 1, 1])
    assert entities(graph) == list(zip(names, boxes, strict=True))
    assert [one.score for one in graph.entities] == [1, 0.5, 0.25, 1, 1]
    assert len(graph) and all(one.subject is not one.object for one in graph)


def test_the_order_of_the_boxes_does_not_matter(predictor):
    forward, backward = (predictor(PHOTO, BOXES[::s], NAMES[::s]) for s in (1, -1))
    assert sorted(triplets(forward)) == sorted(triplets(backward))


def test_every_source_of_boxes_gives_the_same_graph(predictor):
    Path("labels").mkdir()
    Path("labels/a.txt").write_bytes(b"\xef\xbb\xbf" + YOLO.replace("\n", "\r\n\r\n").encode())
    Path("classes.txt").write_text("\n".join(NAMES))
    results = [
        {"file_name": "a.png", "bbox": box, "category_name": name, "score": 1}
        for name, box in zip(NAMES, SIZES, strict=True)
    ]
    halved = Instances((50, 100), pred_boxes=Boxes(torch.tensor(BOXES) / 2))
    halved.pred_classes = torch.arange(3)
    expected = predictor(PHOTO, BOXES, NAMES)
    for boxes, classes in [
        (write_json(Path("coco.json"), COCO), None),
        (write_json(Path("results.json"), results), None),
        ("labels", None),
        (halved, NAMES),
        (torch.tensor(BOXES), np.array(NAMES)),
    ]:
        graph = predictor("images/a.png", boxes, classes)
        assert (entities(graph), triplets(graph)) == (entities(expected), triplets(expected))


def test_cocos_results_take_their_names_from_the_input_file(weights):
    write_json(Path("images/coco.json"), COCO | {"annotations": []})
    write_json(Path("results.json"), [row | {"score": 0.5} for row in COCO["annotations"]])
    assert predict(weights, "images/coco.json", "--boxes", "results.json") == 0
    [image] = json.loads(Path("out/graphs.json").read_bytes())["images"]
    assert [one["name"] for one in image["entities"]] == NAMES
    rows = json.loads(Path("out/predictions.json").read_bytes())
    assert {(row["image_id"], row["subject"]["category_id"]) for row in rows} == {
        (7, 1), (7, 3), (7, 5)
    }  # fmt: skip


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_boxes_for_a_pair(predictor, count):
    graph = predictor(PHOTO, BOXES[:count], NAMES[:count])
    assert (len(graph.entities), len(graph)) == (count, 0)


def test_boxes_of_no_area(predictor):
    graph = predictor(PHOTO, [[5, 5, 5, 5], [5, 5, 5, 5], [0, 9, 200, 9]], NAMES)
    assert len(graph.entities) == 3 and len(graph)
    assert np.isfinite([one.score for one in graph]).all()


def test_sgcls_names_the_boxes_anew(weights):
    graph = Predictor(weights, mode="sgcls", min_score=0)(PHOTO, BOXES, NAMES)
    assert [list(one.box) for one in graph.entities] == BOXES
    assert {one.name for one in graph.entities} <= {"person", "horse", "hat"}


@pytest.mark.parametrize(
    ("boxes", "classes", "cause"),
    [
        (SIZES, NAMES, "ends before it starts"),
        (np.divide(BOXES, 200), NAMES, "fractions"),
        (BOXES, NAMES[:2], "3 boxes"),
        (BOXES, [0, 1, 2], "a name for each box"),
        ([[0, 0, np.nan, 4]], ["a"], "boxes"),
        (BOXES[:1] * (MAX_BOXES + 1), None, str(MAX_BOXES)),
    ],
)
def test_mistaken_boxes_are_refused(predictor, boxes, classes, cause):
    with pytest.raises(InputError, match=cause):
        predictor(PHOTO, boxes, classes)


def test_boxes_for_other_pictures_are_refused(predictor):
    for change, cause in ({"file_name": "b.png"}, "none of the inputs"), ({"width": 400}, "400x"):
        write_json(Path("coco.json"), COCO | {"images": [COCO["images"][0] | change]})
        with pytest.raises(InputError, match=cause):
            predictor("images/a.png", "coco.json")


def test_a_one_stage_model_names_one_that_takes_boxes():
    weights = save_model(tiny_model("vrd/pst_R_50"), Path("model.pth"))
    with pytest.raises(InputError, match=r"one-stage.*starter"):
        Predictor(weights)(PHOTO, BOXES, NAMES)


def test_label_studio_gets_every_box(weights):
    write_json(Path("coco.json"), COCO)
    options = "--boxes", "coco.json", "--label-studio", "--max-relations", "1"
    assert predict(weights, "images", *options) == 0
    [task] = json.loads(Path("out/label_studio.json").read_bytes())
    results = task["predictions"][0]["result"]
    drawn = [one["value"] for one in results if "value" in one]
    assert [one["rectanglelabels"] for one in drawn] == [[name] for name in NAMES]
    percent = [[one[key] for key in ("x", "y", "width", "height")] for one in drawn]
    assert np.allclose(np.multiply(percent, [2, 1, 2, 1]), SIZES)
    assert "Worker" in Path("out/label_studio.xml").read_text()


def test_track_ids_are_the_entities_ids_in_files_and_streams(predictor):
    frames = passing_block(3)
    write_video("clip.mp4", frames)
    tracks = [[40, 7], [7, 40], [7, 41]]  # the second frame swaps them, as no overlap would
    rows = [
        f"{frame},{track},{','.join(map(str, SIZES[at]))},1,{at + 1}"
        for frame, ids in enumerate(tracks, 1)
        for at, track in enumerate(ids)
    ]
    Path("tracks.txt").write_text("\n".join(rows))
    predictor = Predictor(predictor._runtimes.weights, min_score=0, fps=None)
    stream = predictor.stream()
    live = [
        stream(frame, boxes=BOXES[:2], classes=NAMES[:2], track_ids=ids)
        for frame, ids in zip(frames, tracks, strict=True)
    ]
    for graphs in live, predictor("clip.mp4", "tracks.txt", NAMES):
        assert [[one.id for one in graph.entities] for graph in graphs] == tracks
        assert [triplets(graph) for graph in graphs] == [triplets(graph) for graph in live]


def test_a_video_model_keeps_its_state_as_boxes_come_and_go():
    weights = save_model(tiny_model("quick/dds_video_tiny"), Path("model.pth"))
    stream = Predictor(weights, min_score=0).stream()
    graphs = [stream(PHOTO, boxes=BOXES[:n], classes=NAMES[:n]) for n in (3, 0, 2, 3)]
    assert [len(graph.entities) for graph in graphs] == [3, 0, 2, 3]
    assert triplets(graphs[0]) != triplets(graphs[3])


@pytest.mark.parametrize("sample", ["coco_boxes/labels.json", "yolo_boxes"])
def test_files_of_boxes_alone_are_read(shared, sample):
    [record] = load_dataset(shared / "data/users" / sample).records
    assert (len(record["annotations"]), record["relations"]) == (2, [])


@pytest.mark.parametrize(
    "text",
    [
        "1,4,10.5,20,30,40\n",
        '"1","4","10.5","20","30","40",\n,,,\n',
        "Frame;id;x;y;w;h\r\n1;4;10,5;20;30;40",
        "1.0, 4.0, 10.5, 20, 30, 40, -1, -1, -1, -1",
        "0 4 10.5 20 30 40",
    ],
)
def test_tracks_as_programs_save_them(text):
    Path("tracks.csv").write_text(text)
    [(frame, entry)] = BoxFinder(read_box_file("tracks.csv", ["a"])).of_video("", True).items()
    [box] = entry.annotations
    assert (frame, box["track_id"], box["bbox"]) == (1, 4, [10.5, 20, 40.5, 60])
