"""Scores on photos that a model has learnt from, and local paths in what people share."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from relation_det import Predictor
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.demo.drawing import draw_dataset
from relation_det.modeling import RelationModel
from relation_det.weights.provenance import Provenance

SHORT = ["SOLVER.MAX_ITER", 1]


@pytest.fixture
def new(tmp_path):
    return draw_dataset(tmp_path / "new", 5, seed=8)


@pytest.fixture
def leaky(drawn, tmp_path):
    """New pictures, but for one that is a training picture under another name."""
    path = draw_dataset(tmp_path / "leaky", 5, seed=9)
    shutil.copy(drawn.with_name("pictures") / "00007.png", path.with_name("pictures") / "00002.png")
    return path


def test_a_renamed_training_photo_is_refused_wherever_it_is_scored(
    arguments, new, leaky, tmp_path, capsys
):
    run = tmp_path / "run"
    assert main(arguments(run, *SHORT, "DATASETS.TEST", new)) == 0
    assert "Training scores" not in capsys.readouterr().out
    weights = run / "model_final.pth"
    other_photos = ["DATASETS.TRAIN", new, "MODEL.WEIGHTS", weights]
    for command in (
        arguments(tmp_path / "a", "DATASETS.TEST", leaky),
        arguments(run, "DATASETS.TEST", leaky, flags=["--eval-only"]),
        arguments(tmp_path / "b", *other_photos, "DATASETS.TEST", leaky),
        ["predict", "--weights", str(weights), str(leaky), "--output", str(tmp_path / "c")],
    ):
        assert main(command) == 2
        message = capsys.readouterr().err
        assert "1 of its 5 labelled photos" in message and "00002.png" in message


def test_the_very_same_dataset_gives_training_scores(arguments, tmp_path, capsys):
    for flags in [], ["--eval-only"]:
        assert main(arguments(tmp_path, *SHORT, flags=flags)) == 0
        assert "Training scores" in capsys.readouterr().out


def test_a_benchmarks_splits_may_share_a_photo_but_not_lie_in_each_other(vrd_small):
    train, test = load_dataset("vrd_train"), load_dataset("vrd_test")
    learnt = Provenance.of([train])
    learnt |= Provenance(Provenance.of([test]).photos[:2])
    assert not learnt.is_training_set("vrd_test", test)
    with pytest.raises(ValueError, match="among the model's training photos"):
        learnt.is_training_set("vrd_val", load_dataset("vrd_val"))


def test_the_starters_guard_follows_a_model_tuned_from_it(detr, vrd_small, drawn, tmp_path, capsys):
    settings = ["DATASETS.TRAIN", drawn, "MODEL.WEIGHTS", "starter", "OUTPUT_DIR", tmp_path, *SHORT]
    settings += ["INPUT.MIN_SIZE_TEST", 60, "MODEL.RELATION.TRUNK.CACHE_DIR", tmp_path]
    assert main(["train", "--config-file", "finetune/pst_R_50.yaml", *map(str, settings)]) == 0
    file, record = json.loads(drawn.read_text()), load_dataset("vrd_val").records[0]
    file["images"][0] |= {"file_name": shutil.copy(record["file_name"], tmp_path / "mine.jpg").name}
    (tmp_path / "mine.json").write_text(json.dumps(file))
    weights = ["--weights", str(tmp_path / "model_final.pth")]
    assert main(["predict", *weights, str(tmp_path / "mine.json"), "--output", str(tmp_path)]) == 2
    assert "must not be scored" in capsys.readouterr().err


@pytest.mark.parametrize("absolute", [False, True])
def test_shared_files_hold_no_absolute_path(arguments, drawn, tmp_path, monkeypatch, absolute):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(drawn.parent, "data")
    place = tmp_path if absolute else Path()
    labels, weights = str(place / "data" / drawn.name), f"--weights={place}/run/model_final.pth"
    cache = ["MODEL.RELATION.TRUNK.CACHE_DIR", tmp_path / "cache"]
    data = ["DATASETS.TRAIN", labels, "DATASETS.TEST", labels]
    assert main(arguments(place / "run", *SHORT, *data, *cache)) == 0
    assert main(["export", weights, "--output", "shared/model.safetensors"]) == 0
    shutil.copy("run/model_final.pth", "shared")
    assert main(["convert", labels, "--output", "shared/labels.json"]) == 0
    Path("data/pictures/00001.png").unlink()
    Path("data/pictures/00002.png").write_text("broken")
    assert main(["inspect", labels, "--output", "shared"]) == 0
    file = json.loads(Path(labels).read_text()) | {"rel_annotations": []}
    Path(labels).write_text(json.dumps(file))
    assert main(["predict", weights, labels, "--output", "shared"]) == 2
    for path in filter(Path.is_file, Path("shared").rglob("*")):
        assert tmp_path.name.encode() not in path.read_bytes(), path
    graphs = json.loads(Path("shared/graphs.json").read_text())
    assert graphs["images"][0]["file_name"] == "data/pictures/00000.png"
    assert "data/pictures/00002.png" in Path("shared/index.html").read_text()


def test_scoring_and_float32_switch_tf32_off(arguments, drawn, tmp_path, monkeypatch):
    allowed, forward = [], RelationModel.predict

    def watched(model, batch):
        allowed.append(torch.backends.cudnn.allow_tf32)
        return forward(model, batch)

    monkeypatch.setattr(RelationModel, "predict", watched)
    assert main(arguments(tmp_path, *SHORT)) == 0
    Predictor(tmp_path / "model_final.pth", float32=True)(drawn.with_name("pictures"))
    assert allowed == [False] * 30 and torch.backends.cudnn.allow_tf32
