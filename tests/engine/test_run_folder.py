"""Training replaces nothing but its own unchanged files, and goes on only from state that fits."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from relation_det import InputError
from relation_det.cli.main import main
from relation_det.config.files import load_config
from relation_det.demo.drawing import draw_dataset
from relation_det.engine.trainer import RelationTrainer
from tests.tiny import save_model, tiny_model

RESUME, SHORT = ["--resume"], ["SOLVER.MAX_ITER", 2]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "name", ["config.yaml", "metrics.json", "log.txt", "inference/predictions.json"]
)
def test_a_users_file_in_the_way_stops_training(arguments, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    for flags in [], RESUME:
        assert main(arguments(tmp_path, *SHORT, flags=flags)) == 2
        assert f"{name} is in the way" in capsys.readouterr().err
        assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_edited_results_and_others_partial_files_outlast_a_resume(arguments, tmp_path, capsys):
    (tmp_path / ".download.partial").write_text("mine")
    assert main(arguments(tmp_path, *SHORT)) == 0
    (tmp_path / "inference/predictions.json").write_text("[]")
    before = contents(tmp_path)
    for flags in RESUME, ["--eval-only"]:
        assert main(arguments(tmp_path, flags=flags)) == 2
        assert "predictions.json is in the way" in capsys.readouterr().err
    assert contents(tmp_path) == before and tmp_path / ".download.partial" in before


def test_a_run_that_was_copied_elsewhere_resumes(arguments, drawn, tmp_path):
    assert main(arguments(tmp_path / "here", *SHORT)) == 0
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy)
    moved = shutil.copytree(drawn.parent, tmp_path / "data") / drawn.name
    data = ["DATASETS.TRAIN", moved, "DATASETS.TEST", moved]
    assert main(arguments(tmp_path / "there", *data, flags=RESUME)) == 0
    assert not (tmp_path / "there/model_0000001.pth").exists()


def test_two_runs_that_start_together_do_not_share_a_folder(arguments, tmp_path, monkeypatch):
    command = arguments(tmp_path, *SHORT)
    first, second, third = (RelationTrainer(load_config(command[2], command[3:])) for _ in range(3))
    run_step = first.run_step

    def meanwhile():
        with pytest.raises(InputError, match="another run is writing"):
            second.train()
        run_step()

    monkeypatch.setattr(first, "run_step", meanwhile)
    first.train()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="another run has saved"):
        third.train()
    assert contents(tmp_path) == before


def test_a_tilde_means_the_home_folder(arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert main(arguments("~/x", *SHORT)) == 0
    weights = "--weights=~/x/model_final.pth"
    assert main(["export", weights, "--output=~/m.safetensors"]) == 0
    assert {file.name for file in tmp_path.glob("home/[xm]*")} == {"x", "m.safetensors"}
    assert not Path("~").exists()


@pytest.fixture(scope="module")
def other_data(drawn, tmp_path_factory):
    """Other photos; and the same, with one box moved."""
    file = json.loads(drawn.read_text())
    file["annotations"][0]["bbox"][0] += 3
    drawn.with_name("moved.json").write_text(json.dumps(file))
    return draw_dataset(tmp_path_factory.mktemp("other"), 15, 9), drawn.with_name("moved.json")


def test_resuming_refuses_what_no_longer_fits(arguments, other_data, tmp_path, capsys):
    assert main(arguments(tmp_path, *SHORT)) == 0
    before = contents(tmp_path)
    for change, message in [
        (["DATASETS.TRAIN", other_data[0]], "other relations"),
        (["DATASETS.TRAIN", other_data[1]], "other photos or boxes"),
        (["INPUT.FORMAT", "BGR"], "INPUT.FORMAT was 'RGB', and is now 'BGR'"),
        (["MODEL.RELATION.ATTENTION_HEADS", 4], "ATTENTION_HEADS was 2"),
        (["MODEL.PIXEL_STD", [1, 1, 1]], "MODEL.PIXEL_STD was"),
        (["SEED", 6], "SEED was 5"),
        (["SOLVER.MAX_ITER", 1], "has made 2 steps"),
    ]:
        assert main(arguments(tmp_path, *change, flags=RESUME)) == 2
        assert message in capsys.readouterr().err
    assert main(arguments(tmp_path, "INPUT.FORMAT", "BGR", flags=["--eval-only"])) == 2
    assert "INPUT.FORMAT was 'RGB'" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_each_weight_keeps_its_adam_state_when_the_rate_groups_change(arguments, tmp_path):
    def moments(trainer):
        state = trainer.optimizer.state
        return {name: state[one]["exp_avg_sq"] for name, one in trainer.model.named_parameters()}

    command = arguments(tmp_path, *SHORT)
    first = RelationTrainer(load_config(command[2], command[3:]))
    first.train()
    command = arguments(tmp_path, "MODEL.RELATION.TRAIN.BACKBONE_LR_FACTOR", 0.1)
    second = RelationTrainer(load_config(command[2], command[3:]), resume=True)
    torch.testing.assert_close(moments(second), moments(first), atol=0, rtol=0)


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    model = tiny_model("quick/pst_tiny")
    next(model.parameters()).data[0] = torch.inf
    with pytest.raises(InputError, match=r"1 of \d+ tensors are not finite"):
        save_model(model, tmp_path / "model.pth")
    assert not list(tmp_path.iterdir())
