"""Several CPU processes do what one does."""

import json
import socket
import subprocess
import sys

import pytest
import torch

from relation_det.cli.main import main

# Sizes are equal, because padding changes what a backbone sees at a picture's edge.
COMPARABLE = ["MODEL.RELATION.DROPOUT", 0, "INPUT.MIN_SIZE_TRAIN", [64], "SOLVER.MAX_ITER", 3]
COMPARABLE += ["SOLVER.BASE_LR", 1e-5]


def assert_same_run(first, second):
    ends = [torch.load(folder / "model_0000003.pth") for folder in (first, second)]
    # Adam's averages of the gradients. Its steps magnify rounding where a gradient is near zero.
    averages = [
        [one["exp_avg"] for one in end["training"]["optimizer"]["state"].values()] for end in ends
    ]
    torch.testing.assert_close(*averages, atol=2e-6, rtol=1e-2)
    torch.testing.assert_close(ends[0]["model"], ends[1]["model"], atol=2e-5, rtol=0)
    states = [end["training"]["video_states"] for end in ends]
    torch.testing.assert_close(*states, atol=1e-3, rtol=0)
    files = [folder / "inference/predictions.json" for folder in (first, second)]
    best = [{} for _ in files]
    for found, file in zip(best, files, strict=True):
        for row in json.loads(file.read_text()):
            found.setdefault(row["image_id"], row["predicate_scores"][0])
    assert best[0] == pytest.approx(best[1], rel=1e-2)


def test_two_processes_on_photos_most_of_which_have_no_relations(arguments, drawn, tmp_path):
    file = json.loads(drawn.read_text())
    file["rel_annotations"] = [row for row in file["rel_annotations"] if row["image_id"] % 3 == 0]
    sparse = drawn.with_name("sparse.json")
    sparse.write_text(json.dumps(file))
    settings = [*COMPARABLE, "DATASETS.TRAIN", sparse, "DATASETS.TEST", sparse]
    assert main(arguments(tmp_path / "one", *settings)) == 0
    assert main(arguments(tmp_path / "two", *settings, flags=["--num-gpus", "2"])) == 0
    assert_same_run(tmp_path / "one", tmp_path / "two")


def test_two_torchrun_nodes_on_videos_of_unequal_length(arguments, drawn_clips, tmp_path):
    assert main(arguments(tmp_path / "one", *COMPARABLE, video=True)) == 0
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["-m", "relation_det", *arguments(tmp_path / "two", *COMPARABLE, video=True)]
    nodes = [subprocess.Popen([*torchrun, f"--node-rank={node}", *command]) for node in (0, 1)]
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert_same_run(tmp_path / "one", tmp_path / "two")
