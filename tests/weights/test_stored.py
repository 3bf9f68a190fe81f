"""A trained checkpoint of format version 1, which every later release must open."""

from pathlib import Path

import pytest
import torch

from relation_det import Predictor
from relation_det.cli.main import main
from relation_det.config.files import load_config
from relation_det.demo.drawing import draw_dataset
from relation_det.engine.run import evaluate_only
from relation_det.metrics import evaluate
from relation_det.modeling import load_model

STORED = Path(__file__).with_name("stored") / "dds_video_tiny.v1.pth"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return draw_dataset(tmp_path_factory.mktemp("stored"), 15, seed=7, video=True)


def test_it_still_tells_approaching_from_leaving(clips, tmp_path):
    command = ["predict", "--weights", str(STORED), str(clips), "--output", str(tmp_path)]
    assert main([*command, "--no-pictures"]) == 0
    # No model can tell in a clip's first frame, so the most to expect is 87.5.
    assert evaluate("vrd", clips, tmp_path / "predictions.json")["rel/k1/R@10"] > 78


def test_one_process_two_processes_and_the_written_file_score_the_same(clips, tmp_path):
    settings = ["MODEL.WEIGHTS", str(STORED), "DATASETS.TEST", str(clips), "MODEL.DEVICE", "cpu"]
    config = "configs/quick/dds_video_tiny.yaml"
    [scores] = evaluate_only(load_config(config, [*settings, "OUTPUT_DIR", tmp_path])).values()
    assert 50 < scores["rel/k1/R@10"] < 100
    assert evaluate("vrd", clips, tmp_path / "inference/predictions.json") == scores
    command = ["train", "--config-file", config, "--eval-only", "--num-gpus", "2", *settings]
    assert main([*command, "OUTPUT_DIR", str(tmp_path / "two")]) == 0
    assert evaluate("vrd", clips, tmp_path / "two/inference/predictions.json") == scores


def test_bfloat16_finds_the_same_relation(clips, monkeypatch):
    model = load_model(STORED, "cpu")
    model.cfg.SOLVER.AMP.ENABLED = True
    monkeypatch.setattr("relation_det.modeling.load_model", lambda *_: model)
    monkeypatch.setattr(
        "relation_det.runtimes.pytorch.mixed_precision_type", lambda _: torch.bfloat16
    )
    found = []
    for float32 in (True, False):
        stream = Predictor(float32=float32).stream()
        graphs = [stream(clips.with_name("pictures") / f"00000_{frame}.png") for frame in (1, 2)]
        found.append(
            {(one.subject.name, one.predicate, one.object.name): one.score for one in graphs[1]}
        )
    assert found[0] and found[1] != found[0]
    assert found[1] == pytest.approx(found[0], abs=0.1)
