import json
from collections import Counter

import pytest

from relation_det.cli.main import main
from relation_det.metrics import evaluate
from tests.data.builders import scene_graph, write_json


def convert(dataset, output):
    return main(["convert", str(dataset), "--output", str(output)])


def as_predictions(graph):
    """One row for each relation, so that each repeat has its own."""
    boxes = {
        box["id"]: {"bbox": box["bbox"], "category_id": box["category_id"], "score": 1}
        for box in graph["annotations"]
    }
    return [
        {
            "image_id": relation["image_id"],
            "subject": boxes[relation["subject_id"]],
            "object": boxes[relation["object_id"]],
            "predicate_ids": [relation["predicate_id"]],
            "predicate_scores": [1],
        }
        for relation in graph["rel_annotations"]
    ]


@pytest.mark.parametrize(
    ("name", "protocol", "perfect"),
    [
        ("vrd_test", "vrd", ["@50", "@100"]),
        ("vrd_test", "vrd-reldn", ["@50", "@100"]),
        ("hico_rf_uc_test", "hico", [""]),
        ("ag_train", "ag", [""]),
        ("unrel_test", "unrel", [""]),
    ],
)
def test_ground_truth_gets_full_marks(benchmarks, tmp_path, name, protocol, perfect):
    assert convert(name, tmp_path / "a.json") == 0
    graph = json.loads((tmp_path / "a.json").read_text())
    assert protocol.startswith(graph["protocol"])
    scores = evaluate(protocol, graph, as_predictions(graph))
    if protocol == "vrd":
        # An image with over K relations cannot have them all among its best K.
        counts = Counter(relation["image_id"] for relation in graph["rel_annotations"])
        for k in 10, 20:
            best = 100 * sum(min(k, count) for count in counts.values()) / counts.total()
            assert scores[f"rel/k70/R@{k}"] == pytest.approx(best)
    scores = {key: value for key, value in scores.items() if key.endswith(tuple(perfect))}
    assert scores == pytest.approx(dict.fromkeys(scores, 100))
    assert protocol == "ag" or any("unseen" in key for key in scores)


@pytest.mark.parametrize("protocol", ["vrd", "vrd-reldn", "hico", "hico-qpic", "ag", "unrel"])
def test_converting_changes_no_reference_score(shared, tmp_path, protocol):
    folder = shared / "golden" / protocol.split("-")[0]
    assert convert(folder / "ground_truth.json", tmp_path / "a.json") == 0
    expected = json.loads((folder / f"expected_{protocol}.json").read_text())
    scores = evaluate(protocol, tmp_path / "a.json", folder / "predictions.json")
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_only_an_earlier_conversion_is_replaced(tmp_path, capsys):
    source = write_json(tmp_path / "a.json", scene_graph())
    other = write_json(tmp_path / "labels.json", scene_graph())
    assert [convert(source, tmp_path / "b.json") for _ in range(2)] == [0, 0]
    (tmp_path / "link.json").symlink_to(tmp_path / "b.json")
    assert convert(tmp_path / "b.json", tmp_path / "link.json") == 2
    assert "is the input" in capsys.readouterr().err
    assert [convert(source, target) for target in (source, other, tmp_path / "a.jpg")] == [2] * 3
    assert json.loads(source.read_text()) == json.loads(other.read_text()) == scene_graph()


def test_a_corrected_conversion_and_a_lookalike_are_not_replaced(tmp_path, capsys):
    source, output = write_json(tmp_path / "a.json", scene_graph()), tmp_path / "b.json"
    assert convert(source, output) == 0
    corrected = output.read_bytes().replace(b"horse", b"zebra")
    for target in output, tmp_path / "lookalike.json":
        target.write_bytes(corrected)
        assert convert(source, target) == 2
        assert "is in the way" in capsys.readouterr().err
        assert target.read_bytes() == corrected


def test_an_unchanged_conversion_follows_its_source(tmp_path):
    for protocol in "vrd", "hico":
        source = write_json(tmp_path / "a.json", scene_graph() | {"protocol": protocol})
        assert convert(source, tmp_path / "b.json") == 0
        assert json.loads((tmp_path / "b.json").read_text())["protocol"] == protocol
