"""Unfinished runs of format version 1, one of each kind, which every later release must go on with.

Each stopped after 30 of 32 steps. best_pairs.json has each frame's best pairs by that checkpoint
and by the finished model: subject, predicate, object, score and the two boxes. The fine-tuned
checkpoint is stored without its frozen hub weights.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.modeling import build_model

from relation_det import Predictor
from relation_det.cli.main import main
from relation_det.config.files import load_config
from relation_det.inference.inputs import find_inputs
from relation_det.weights.sources import read_trained

STORED = Path(__file__).with_name("stored") / "runs.v1"


@pytest.fixture(params=["one_stage", "seeded", "video", "finetuned"])
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "runs"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if request.param == "finetuned":
        request.getfixturevalue("detr")
        stored, starter = torch.load("finetuned/model_0000030.pth"), read_trained("starter").weights
        stored["model"] |= {
            k.replace("input_projection", "tokenizer"): v
            for k, v in starter.items()
            if k.startswith("backbone.")
        }
        torch.save(stored, "finetuned/model_0000030.pth")
    return Path(request.param)


def assert_as_stored(run, name, tolerance):
    data = f"{'clips' if run.name == 'video' else 'photos'}/annotations.json"
    predictions = Predictor(run / f"{name}.pth", "cpu").run(find_inputs([data]).clips)
    expected = json.loads((run / "best_pairs.json").read_text())[name]
    for prediction, rows in zip(predictions, expected, strict=True):
        relations, things = prediction.relations, prediction.relations.detections
        (subjects, objects), predicates = relations.pairs.T, relations.predicate_scores
        classes = things.labels[subjects], predicates.argmax(1), things.labels[objects]
        scores = relations.pair_scores() * predicates.max(1)
        found = np.column_stack([*classes, scores, things.boxes[subjects], things.boxes[objects]])
        for row in rows[:4]:  # nearly equal scores may change places
            close = np.isclose(found, row, tolerance, [0] * 4 + [50 * tolerance] * 8)
            assert close.all(1).any(), row


def test_it_predicts_as_it_did(run):
    assert_as_stored(run, "model_0000030", 1e-3)


def test_it_resumes_to_the_model_that_it_would_have_become(run):
    config, losses = (Path(run, name).read_bytes() for name in ("config.yaml", "metrics.json"))
    command = ["train", "--config-file", str(shutil.copy(run / "config.yaml", "mine.yaml"))]
    assert main([*command, "--resume"]) == 0
    assert_as_stored(run, "model_final", 5e-3)
    assert (run / "config.yaml.earlier").read_bytes() == config
    assert (run / "metrics.json").read_bytes().startswith(losses)
    assert main([*command, "--eval-only"]) == 0


def test_detectron2s_own_checkpointer_loads_it(run):
    weights = run / "model_0000030.pth"
    model = build_model(load_config(run / "config.yaml", ["MODEL.WEIGHTS", weights]))
    DetectionCheckpointer(model).load(str(weights))
    torch.testing.assert_close(model.state_dict(), read_trained(weights).weights)
