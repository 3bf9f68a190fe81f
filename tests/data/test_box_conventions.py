"""Boxes in another convention than their format's are refused, wherever they come in."""

import json

import pytest

from relation_det import InputError
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.metrics import Accumulator, evaluate
from tests.data.builders import write_json
from tests.data.test_convert import as_predictions

MISTAKES = {
    "corners": lambda x, y, w, h: [x, y, x + w, y + h],
    "fractions": lambda x, y, w, h: [x / 128, y / 128, w / 128, h / 128],
    "fractions of": lambda x, y, w, h: [(x + w / 2) / 128, (y + h / 2) / 128, w / 128, h / 128],
    "pixels of": lambda x, y, w, h: [2 * x, 2 * y, 2 * w, 2 * h],
}


@pytest.fixture(params=MISTAKES)
def mistaken(request, drawn):
    file = json.loads(drawn.read_text())
    for box in file["annotations"]:
        box["bbox"] = MISTAKES[request.param](*box["bbox"])
    return write_json(drawn.with_name(f"{request.param}_.json"), file), file, request.param


def test_as_labels(mistaken, drawn, tmp_path, capsys):
    path, _, cause = mistaken
    training = ["train", "--config-file", "quick/pst_tiny.yaml", "OUTPUT_DIR", tmp_path]
    commands = [
        [*training, "DATASETS.TRAIN", path],
        [*training, "DATASETS.TRAIN", drawn, "DATASETS.TEST", path],
        ["convert", path, "--output", tmp_path / "a.json"],
        ["predict", path, "--output", tmp_path],
        ["evaluate", "--protocol=vrd", "--ground-truth", path, "--predictions", tmp_path / "rows"],
    ]
    write_json(tmp_path / "rows", [])
    # Only what reads the pictures needs their sizes to be true.
    for command in commands[: 2 if cause == "pixels of" else None]:
        assert main(list(map(str, command))) == 2
        assert cause in capsys.readouterr().err.rpartition(".json")[2]
    assert main(["inspect", str(path), "--check"]) == 1


def test_as_predictions(mistaken, drawn):
    _, file, cause = mistaken
    with pytest.raises(InputError, match=f"predictions: .*{cause}"):
        evaluate("hico", drawn, as_predictions(file))
    accumulator = Accumulator("vrd", drawn)
    accumulator.add(as_predictions(file))
    with pytest.raises(InputError, match=cause):
        accumulator.compute()


def test_loose_boxes_and_padding_pass(drawn):
    rows = as_predictions(json.loads(drawn.read_text()))
    nothing, loose = (
        {"bbox": box, "category_id": 1, "score": 0} for box in ([0] * 4, [90, 90, 60, 60])
    )
    padding = [row | {"subject": nothing, "object": nothing} for row in rows] * 5
    assert (
        evaluate("vrd", drawn, rows + padding + [rows[0] | {"object": loose}] * 9)["rel/k70/R@50"]
        == 100
    )


def test_sizes_in_a_format_of_corners(tmp_path):
    boxes = [
        {"bbox": [50, 60, 20, 30], "category_id": 1},
        {"bbox": [70, 9, 9, 9], "category_id": 5},
    ]
    link = {"subject_id": 0, "object_id": 1, "category_id": 5}
    image = {"file_name": "a.jpg", "annotations": boxes, "hoi_annotation": [link]}
    with pytest.raises(InputError, match="takes corners"):
        load_dataset(write_json(tmp_path / "labels.json", [image]))
