"""A broken run, resumed, ends with the very weights of an unbroken one."""

import errno
import os
import random
import signal
import subprocess
import sys
import time

import pytest
import torch

from relation_det.cli.main import main
from relation_det.engine.trainer import RelationTrainer

# Raise it for a longer test.
KILLS = int(os.environ.get("RELATION_DET_KILLS", 2))
RESUME = ["--resume"]


def assert_same_model(first, second):
    models = [torch.load(folder / "model_final.pth")["model"] for folder in (first, second)]
    torch.testing.assert_close(*models, atol=0, rtol=0)


def at_step(monkeypatch, step, action):
    run_step = RelationTrainer.run_step

    def interrupted(trainer):
        if trainer.iter == step:
            action()
        run_step(trainer)

    monkeypatch.setattr(RelationTrainer, "run_step", interrupted)


@pytest.mark.parametrize("video", [False, True])
def test_killed_at_random_moments(arguments, tmp_path, video):
    steps = ["SOLVER.MAX_ITER", 12 * KILLS, "MODEL.RELATION.TRAIN.KEEP_CHECKPOINTS", 2]
    assert main(arguments(tmp_path / "unbroken", *steps, video=video)) == 0
    broken, chance = tmp_path / "broken", random.Random(0)
    command = arguments(broken, *steps, video=video, flags=RESUME)
    for kill in range(KILLS):
        program = [sys.executable, "-m", "relation_det", *command]
        with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as process:
            assert any("Saved" in line for line in process.stdout)
            if kill % 2:
                time.sleep(chance.uniform(0, 0.15))
            else:  # in the middle of a save
                while not any(broken.glob(".*.partial")) and process.poll() is None:
                    pass
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert not (broken / "model_final.pth").exists()
    assert main(command) == 0
    assert_same_model(broken, tmp_path / "unbroken")
    assert not any(broken.glob(".*.partial"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_stops(arguments, tmp_path, monkeypatch, number):
    rarely = ["SOLVER.CHECKPOINT_PERIOD", 100, "DATALOADER.NUM_WORKERS", 1]
    assert main(arguments(tmp_path / "unbroken", video=True)) == 0
    at_step(monkeypatch, 2, lambda: signal.raise_signal(number))
    assert main(arguments(tmp_path / "broken", *rarely, video=True)) == 130
    assert [file.name for file in (tmp_path / "broken").glob("*.pth")] == ["model_0000003.pth"]
    assert main(arguments(tmp_path / "broken", *rarely, video=True, flags=RESUME)) == 0
    assert_same_model(tmp_path / "broken", tmp_path / "unbroken")


def test_a_full_disk_and_a_damaged_file_leave_an_earlier_checkpoint(
    arguments, tmp_path, monkeypatch, capsys
):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert main(arguments(tmp_path / "unbroken")) == 0
    broken = tmp_path / "broken"
    at_step(monkeypatch, 4, lambda: monkeypatch.setattr(torch, "save", no_space))
    assert main(arguments(broken)) == 2
    assert "model_0000004.pth is intact" in capsys.readouterr().err
    monkeypatch.undo()

    with (broken / "model_0000004.pth").open("r+b") as file:
        file.seek((broken / "model_0000004.pth").stat().st_size // 2)
        file.write(b"\xff" * 512)
    assert main(arguments(broken, flags=RESUME)) == 0
    printed = capsys.readouterr().out
    assert "model_0000004.pth is damaged" in printed and "Resuming after step 3" in printed
    assert_same_model(broken, tmp_path / "unbroken")
