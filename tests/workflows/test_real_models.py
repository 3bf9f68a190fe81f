"""Prediction through real checkpoints: every way in gives the same result, and the docs run."""

import json
import re
import runpy
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from relation_det import Predictor
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.demo.drawing import draw_dataset
from relation_det.inference.label_studio import to_task
from relation_det.postprocess.graph import SceneGraph
from tests.inference.scenes import passing_block, save, write_video

ROOT = Path(__file__).parents[2]
BRIEF_TRAINING = ["SOLVER.MAX_ITER", "4", "SOLVER.IMS_PER_BATCH", "2", "SOLVER.WARMUP_ITERS", "0"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Gives the checkpoint of a quick config, such as "pst_tiny", after a few steps of training."""

    @cache
    def train(config):
        folder = tmp_path_factory.mktemp(config)
        data = draw_dataset(folder / "data", 8, seed=0, video="video" in config)
        settings = ["DATASETS.TRAIN", str(data), "OUTPUT_DIR", str(folder / "run"), *BRIEF_TRAINING]
        assert main(["train", "--config-file", f"configs/quick/{config}.yaml", *settings]) == 0
        return folder / "run/model_final.pth"

    return train


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # These models are barely trained, and would give empty graphs.
    monkeypatch.setattr("relation_det.postprocess.graph_builder.SCORE_WITHOUT_CURVES", 0)


def predict(weights, *arguments):
    """For each frame, the rows of predictions.json and the graph."""
    assert main(["predict", "--weights", str(weights), *arguments, "--output", "out"]) == 0
    rows = json.loads(Path("out/predictions.json").read_bytes())
    results = []
    for image in json.loads(Path("out/graphs.json").read_bytes())["images"]:
        own = [row | {"image_id": 0} for row in rows if row["image_id"] == image["id"]]
        assert own and image["relations"]
        results.append((own, contents(image)))
    return results


def contents(graph):
    return graph["entities"], graph["relations"]


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    lines = "".join(code_blocks(page, "bash")).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines]


@pytest.mark.parametrize("config", ["pst_tiny", "dds_video_tiny"])
def test_a_photo_is_the_same_alone_in_a_folder_and_in_python(checkpoint, config):
    weights, noise = checkpoint(config), np.random.default_rng(0)
    for name, shape in {"a": (40, 300), "b": (90, 130), "c": (1, 1), "d": (5000, 2)}.items():
        save(Path(f"photos/{name}.png"), noise.integers(0, 255, (*shape, 3), np.uint8))
    [alone], together = predict(weights, "photos/b.png"), predict(weights, "photos")
    assert alone == together[1] != together[0]
    predictor = Predictor(weights)
    for source in "photos/b.png", np.asarray(Image.open("photos/b.png")):
        assert contents(predictor(source).to_dict()) == alone[1]


@pytest.mark.parametrize(("config", "is_temporal"), [("pst_tiny", False), ("dds_video_tiny", True)])
def test_a_video_is_the_same_from_the_file_and_from_its_frames(checkpoint, config, is_temporal):
    weights, frames = checkpoint(config), passing_block(4)
    write_video("clip.mp4", frames, fps=5)  # the rate that frames without times count as
    images = [
        {"id": at, "file_name": str(save(Path(f"{at}.png"), frame)), "video_id": 1, "frame_id": at}
        | {"width": 160, "height": 120}
        for at, frame in enumerate(frames)
    ]
    Path("clip.json").write_text(json.dumps({"images": images}))
    from_file = predict(weights, "clip.mp4", "--fps", "all")
    for (rows, graph), expected in zip(predict(weights, "clip.json"), from_file, strict=True):
        assert graph == expected[1]
        assert [row["predicate_scores"][0] for row in rows[:5]] == [
            row["predicate_scores"][0] for row in expected[0][:5]
        ]
    stream = Predictor(weights).stream()
    assert [contents(stream(frame).to_dict()) for frame in frames] == [g for _, g in from_file]
    [(rows_alone, _)] = predict(weights, "3.png")
    assert (rows_alone != from_file[3][0]) is is_temporal


@pytest.mark.parametrize(
    ("config", "roles"),
    [
        ("pst_tiny", {"subject", "predicate", "object", "sum"}),
        ("dds_video_tiny", {"object", "relation"}),
    ],
)
def test_attention_is_drawn_for_each_role(checkpoint, config, roles):
    photo = save(Path("a.png"))
    predict(checkpoint(config), "a.png", "--attention")
    assert set(Predictor(checkpoint(config)).attention(photo)) == roles
    assert Image.open("out/attention/0001-a.jpg").height // 225 == len(roles)


def test_the_stock_detectron2_script_agrees_with_predictor(checkpoint, monkeypatch, capsys):
    weights, photo = checkpoint("pst_tiny"), save(Path("a.png"))
    arguments = weights.with_name("config.yaml"), weights, photo
    monkeypatch.setattr("sys.argv", ["", *map(str, arguments)])
    script = runpy.run_path(str(ROOT / "examples/stock_detectron2.py"))
    theirs, ours = script["graph"].relations[0], Predictor(weights)(photo).relations[0]
    assert (theirs.predicate, theirs.score) == (ours.predicate, pytest.approx(ours.score))
    assert theirs.subject.box == pytest.approx(ours.subject.box, abs=0.02)
    assert str(script["graph"]) in capsys.readouterr().out


def test_the_snippets_of_the_prediction_page_run(checkpoint):
    Path("model_final.pth").symlink_to(checkpoint("dds_video_tiny"))
    save(Path("photo.jpg"))
    save(Path("photos/a.png"))
    write_video("clip.mp4", passing_block(3))
    assert [main(command) for command in commands("predict.md")] == [0]
    exec("\n".join(code_blocks("predict.md", "python")), {})
    for name in "annotated.jpg", "graph.svg", "attention.jpg", "results/index.html":
        assert Path(name).stat().st_size > 500


def test_the_tutorial_leads_from_an_export_to_a_report_and_back():
    drawn = load_dataset(draw_dataset("images", 10, seed=1))
    tasks = []
    for record in drawn.records:
        picture = Path(record["file_name"]).relative_to(Path.cwd()).as_posix()
        task = to_task(SceneGraph.from_record(record, drawn), picture)
        tasks.append({"data": task["data"], "annotations": task["predictions"]})
    Path("train.json").write_text(json.dumps(tasks[:8]))
    Path("test.json").write_text(json.dumps(tasks[8:]))
    save(Path("new_photos/a.png"))

    def run(command):
        if command[0] == "train":  # a small model in the place of one that needs a download
            assert (ROOT / command[2]).is_file()
            command = [*command[:2], "configs/quick/pst_tiny.yaml", *command[3:], *BRIEF_TRAINING]
        assert main([word.replace("person not wears helmet", rule) for word in command]) == 0

    rule = "circle not tied to square"
    steps = commands("tutorial.md")
    for command in steps:
        run(command)
    assert Path("checked/inspection.html").exists()
    assert Path("alerts/alerts.csv").exists()
    assert '"outcome"' in Path("report/page/1.js").read_text()

    [suggested] = json.loads(Path("suggested/label_studio.json").read_bytes())
    submitted = {"data": suggested["data"], "annotations": suggested["predictions"]}
    Path("train.json").write_text(json.dumps([*tasks[:8], submitted]))
    run([*steps[1], "OUTPUT_DIR", "second_run"])
    assert Path("second_run/model_final.pth").exists()
