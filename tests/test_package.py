"""What `pip install` gives works outside a clone."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from relation_det.metrics import evaluate

ROOT = Path(__file__).parents[1]
SOURCES = ["relation_det", "configs"]


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in files}


def test_a_wheel_holds_every_file_and_trains_predicts_and_scores(drawn, tmp_path):
    clone, site = tmp_path / "clone", tmp_path / "site"
    for name in SOURCES:
        shutil.copytree(ROOT / name, clone / name)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)

    def run(*words):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *map(str, words)]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    offline = "--no-deps", "--no-index", "--no-build-isolation"
    run("-m", "pip", "wheel", *offline, clone)
    run("-m", "pip", "install", *offline, "--target", site, *tmp_path.glob("*.whl"))
    expected = files_in(ROOT / "relation_det") | {"configs" / n for n in files_in(ROOT / "configs")}
    assert files_in(site / "relation_det") == expected
    assert str(site) in run("-c", "import relation_det.configs as c; print(c.__file__)")

    command = site / "bin/relation-det"
    settings = "DATASETS.TRAIN", drawn, "SOLVER.MAX_ITER", 2, "OUTPUT_DIR", "run"
    run(command, "train", "--config-file", "configs/quick/pst_tiny.yaml", *settings)
    run(command, "predict", "--weights", "run/model_final.pth", drawn, "--output", "results")
    files = "--ground-truth", drawn, "--predictions", "results/predictions.json"
    scores = json.loads(run(command, "evaluate", "--protocol", "vrd", *files, "--json"))
    assert scores == evaluate("vrd", drawn, tmp_path / "results/predictions.json")
    rows = json.loads((tmp_path / "results/predictions.json").read_bytes())
    assert len({row["image_id"] for row in rows}) == 15
    assert len(list(tmp_path.glob("results/pictures/*.jpg"))) == 15
