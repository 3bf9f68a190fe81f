"""Training, mixed precision, resuming and prediction on each device that this machine has."""

import json

import pytest
import torch

from relation_det import Predictor
from relation_det.cli.main import main
from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.engine.preflight import check_device
from relation_det.weights.sources import read_trained
from tests.tiny import random_sample, save_model, tiny_model

WITH_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ON_GPU = [
    pytest.param("cuda", one, marks=WITH_GPU) for one in (None, torch.bfloat16, torch.float16)
]
LEARNT_QUERIES = (
    "MODEL.RELATION.SEEDING.ENABLED",
    False,
    "MODEL.RELATION.SEEDING.SHARED_BOXES",
    False,
)


def first_loss(folder):
    return json.loads((folder / "metrics.json").read_text().splitlines()[0])["total_loss"]


@pytest.mark.parametrize(("device", "dtype"), [("cpu", torch.bfloat16), *ON_GPU])
@pytest.mark.parametrize("video", [False, True])
def test_a_step_has_the_loss_of_the_cpu_in_float32(
    arguments, tmp_path, monkeypatch, device, dtype, video
):
    monkeypatch.setattr("relation_det.engine.step.mixed_precision_type", lambda _: dtype)
    # Pair proposals are chosen by rank, which rounding would change.
    short = [
        *LEARNT_QUERIES,
        "MODEL.RELATION.DROPOUT",
        0,
        "SOLVER.MAX_ITER",
        2,
        "DATASETS.TEST",
        [],
    ]
    assert main(arguments(tmp_path / "plain", *short, video=video)) == 0
    here = "MODEL.DEVICE", device, "SOLVER.AMP.ENABLED", True
    assert main(arguments(tmp_path / "here", *short, *here, video=video)) == 0
    assert first_loss(tmp_path / "here") == pytest.approx(first_loss(tmp_path / "plain"), rel=0.03)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=WITH_GPU)])
@pytest.mark.parametrize("video", [False, True])
def test_a_run_resumes_and_its_model_predicts_as_on_the_cpu(
    arguments, drawn, tmp_path, device, video
):
    command = arguments(
        tmp_path, "MODEL.DEVICE", device, "SOLVER.MAX_ITER", 3, video=video, flags=["--resume"]
    )
    assert main(command) == 0
    final = tmp_path / "model_final.pth"
    unbroken = {name: value.clone() for name, value in read_trained(final).weights.items()}
    final.unlink(), (tmp_path / "model_0000003.pth").unlink()
    assert main(command) == 0
    # A GPU sums in no fixed order, and Adam makes a whole step of a gradient that is nearly 0.
    resumed = read_trained(final).weights
    gaps = torch.cat([(resumed[name] - value).abs().flatten() for name, value in unbroken.items()])
    assert gaps.mean() <= (0 if device == "cpu" else 1e-5)

    photo = load_dataset(drawn).records[0]["file_name"]
    here, on_cpu = (
        Predictor(final, one, min_score=0, float32=True)(photo) for one in (device, "cpu")
    )
    assert here.relations[0].score == pytest.approx(on_cpu.relations[0].score, rel=1e-2)


@WITH_GPU
@pytest.mark.parametrize("name", ["vrd/pst_R_50", "vrd/dds_R_50", "quick/dds_video_tiny"])
def test_a_gpu_takes_a_list_as_one_batch_and_finds_what_the_cpu_does(name, tmp_path):
    weights = save_model(tiny_model(name), tmp_path / "model.pth")
    pictures = [random_sample(seed)["image"].permute(1, 2, 0).numpy() for seed in range(5)]
    on_gpu, on_cpu = (Predictor(weights, one, min_score=0, float32=True) for one in ("cuda", "cpu"))
    batches, run = [], on_gpu.model.predict
    on_gpu.model.predict = lambda batch: batches.append(len(batch)) or run(batch)
    calls = [{}, {"boxes": [[[1, 1, 30, 30], [9, 20, 60, 40]]] * 5}]
    for given in calls[: 1 + on_gpu.model.network.takes_boxes]:
        found, expected = (
            [graph.relations[0].score for graph in one(pictures, **given)]
            for one in (on_gpu, on_cpu)
        )
        assert found == pytest.approx(expected, rel=1e-2)
    assert set(batches) == {5}


@pytest.mark.parametrize(("listed", "warns"), [("GPU 0: A100", True), ("No devices found.", False)])
def test_a_cpu_build_beside_a_gpu_says_so(tmp_path, monkeypatch, caplog, listed, warns):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {listed}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.version.cuda", None)
    check_device(load_config("quick/pst_tiny.yaml"))
    assert ("make env DEVICE=cuda" in caplog.text) == warns
