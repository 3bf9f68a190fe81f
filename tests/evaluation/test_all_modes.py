"""Scoring a model in every mode that it can run in."""

import json
import logging

import pytest

from relation_det.data.catalog import load_dataset
from relation_det.data.vocabulary import Vocabulary
from relation_det.engine.testing import build_evaluators, score_model
from relation_det.metrics import evaluate
from relation_det.metrics.protocols import MODES
from tests.data.builders import ag_object, write_action_genome, write_picture
from tests.tiny import OFFLINE_NAMES, tiny_model

GIVEN = "finetune/given_boxes_from_scratch"
# A row of the table: the folder of its predictions, and the mode that scores them.
OWN = {"sgdet": (".", "sgdet")}


@pytest.mark.parametrize(
    ("config", "protocol", "rows"),
    [
        ("quick/pst_tiny", "vg", OWN | {mode: (mode, mode) for mode in ("sgcls", "predcls")}),
        (
            "quick/dds_tiny",
            "vrd",
            OWN | {"true boxes": ("predcls", "sgdet"), "predcls": ("predcls", "predcls")},
        ),
        (GIVEN, "ag", {"predcls": (".", "predcls"), "sgcls": ("sgcls", "sgcls")}),
        ("vrd/pst_R_50", "vg", OWN),
    ],
)
def test_the_table_has_what_the_written_files_score(
    drawn, tmp_path, caplog, config, protocol, rows
):
    settings = ["DATASETS.TEST", [str(drawn)], "OUTPUT_DIR", str(tmp_path)]
    settings += ["MODEL.RELATION.PROTOCOL", protocol, *OFFLINE_NAMES * (config == GIVEN)]
    model = tiny_model(config, *settings, vocabulary=Vocabulary.of([load_dataset(drawn)]))
    with caplog.at_level(logging.INFO, "relation_det"):
        scores = score_model(model.cfg, model, build_evaluators(model.cfg, model, MODES))
    files = {row: tmp_path / "inference" / rows[row][0] / "predictions.json" for row in rows}
    assert {file.resolve() for file in files.values()} == set(tmp_path.rglob("predictions.json"))
    figures = {row: evaluate(protocol, drawn, files[row], rows[row][1]) for row in rows}
    assert scores == {str(drawn): next(iter(figures.values()))}
    assert caplog.text.count("lower bound") == 1

    table = [" ".join(line.split()) for line in caplog.text.partition("by mode")[2].splitlines()]
    setting = "rel/k1" if protocol == "vrd" else "with"
    for row, metrics in figures.items() if len(rows) > 1 else ():
        cells = [f"{value:.2f}" for k, value in metrics.items() if k.rpartition("/")[0] == setting]
        assert " ".join([row, setting, *cells]) in table
    if "sgcls" in rows:  # The model names the boxes, so it is not sure of them.
        assert all(row["subject"]["score"] < 1 for row in json.loads(files["sgcls"].read_text()))


@pytest.mark.parametrize("config", ["quick/pst_tiny", "quick/dds_video_tiny", GIVEN])
def test_given_boxes_never_put_action_genomes_person_second(tmp_path, config):
    things = [ag_object(), ag_object("bag", (30.0, 6.0, 20.0, 30.0)), ag_object("book")]
    objects = {f"A.mp4/{number}.png": things for number in range(3)}
    for key in objects:
        write_picture(tmp_path / "ag/frames" / key)
    path = str(write_action_genome(tmp_path, objects))
    settings = ["DATASETS.TEST", [path], "OUTPUT_DIR", str(tmp_path)]
    settings += OFFLINE_NAMES * (config == GIVEN)
    model = tiny_model(config, *settings, vocabulary=Vocabulary.of([load_dataset(path)]))
    evaluators = build_evaluators(model.cfg, model, MODES)
    score_model(model.cfg, model, evaluators)
    assert evaluators[path]["predcls"].report["metrics"]["no/R@100"] == 100
    assert "with/R@10" in evaluators[path]["sgcls"].report["metrics"]
