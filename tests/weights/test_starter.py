import dataclasses
import hashlib
import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from matplotlib.cbook import get_sample_data

from relation_det import InputError, Predictor
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.data.mapper import prepare_picture
from relation_det.data.pictures import read_picture
from relation_det.data.writer import write_scene_graph
from relation_det.demo.drawing import draw_dataset
from relation_det.demo.run import show_starter
from relation_det.inference.alerts import find_alerts
from relation_det.metrics import evaluate
from relation_det.postprocess.truth import match_relations
from relation_det.weights.starter import CURVES, ORIGIN, TRAINED_PARTS
from tests.inference.scenes import write_video


@pytest.fixture(scope="module")
def starter(detr):
    return Predictor()


def test_each_is_small():
    assert max(part.stat().st_size for part in TRAINED_PARTS.values()) <= 10e6


def test_its_curves_were_measured_with_its_weights():
    measured = {name: each["weights"] for name, each in json.loads(CURVES.read_bytes()).items()}
    assert measured == {
        n: hashlib.sha256(f.read_bytes()).hexdigest() for n, f in TRAINED_PARTS.items()
    }


def test_a_bare_head_is_one_alert(detr, shared):
    """She is in view from 2.4 to 15.2 s, and he from 19 s."""
    graphs = Predictor(fps=0.5)(shared / "data/video/one-by-one-person-detection.mp4")
    assert [sum(one.name == "person" for one in graph.entities) for graph in graphs[2:8]] == [1] * 6
    [alert] = find_alerts(graphs, "person not wear helmet")
    assert (alert.start, alert.end) == (4, 14)


def test_it_sees_what_a_person_wears(starter):
    graph = starter(get_sample_data("grace_hopper.jpg", asfileobj=False))
    assert any((one.subject.name, one.predicate) == ("person", "wear") for one in graph)


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_it_sees_nothing_in_a_blank_picture(starter, shade):
    assert len(starter(np.full((240, 320, 3), shade, np.uint8))) == 0


def test_it_refuses_to_be_scored_on_photos_that_it_learnt_from(detr, vrd_small, tmp_path, capsys):
    renamed = str(tmp_path / "mine.json")
    write_scene_graph(load_dataset("vrd_val"), renamed)
    scoring = ["train", "--config-file", "finetune/pst_R_50.yaml", "--eval-only"]
    for command in (
        ["predict", renamed, "--output", str(tmp_path / "out")],
        [*scoring, "MODEL.WEIGHTS", "starter", "DATASETS.TEST", "vrd_val"],
    ):
        assert main(command) == 2
        assert "must not be scored" in capsys.readouterr().err


def test_the_demo_says_when_the_hub_is_out_of_reach(tmp_path, monkeypatch, capsys):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    show_starter(tmp_path)
    assert "needs the model hub" in capsys.readouterr().out


def test_it_exports_to_onnx_with_its_trunk(starter, tmp_path):
    assert main(["export", "--output", str(tmp_path / "starter.onnx")]) == 0
    photo = read_picture(get_sample_data("grace_hopper.jpg", asfileobj=False))
    image = prepare_picture(starter.model.cfg, photo)["image"]
    expected = starter.model([{"image": image, "height": 1, "width": 1}])[0]["relations"].to("cpu")
    session = onnxruntime.InferenceSession(tmp_path / "starter.onnx")
    names = ["subject_boxes", "predicate_scores"]
    boxes, scores = session.run(names, {"image": image.permute(1, 2, 0).numpy()})
    np.testing.assert_allclose(boxes[:20], expected.subject_boxes.tensor[:20], atol=1e-3)
    np.testing.assert_allclose(scores[:20], expected.predicate_scores[:20], atol=1e-3)

    # The one file also holds the model for given boxes, and embeds names that are new to it.
    exported, exact = Predictor(tmp_path / "starter.onnx"), Predictor(float32=True)
    assert exported.threshold().meaning == starter.threshold().meaning
    for given in [(), (PORTRAIT_BOXES, ["admiral", "peaked cap"]), (PORTRAIT_BOXES,)]:
        found, wanted = (one(photo, *given) for one in (exported, exact))
        assert len(wanted) and None not in match_relations(wanted, found)
        assert [r.score for r in found] == pytest.approx([r.score for r in wanted], abs=2e-3)
    assert exported.runtime(for_boxes=True).provenance.from_starters_labels


def test_the_fast_one_sees_it_too_in_int8_as_in_float32(detr):
    best = [Predictor("starter-fast", "cpu", float32=one)(PORTRAIT) for one in (False, True)]
    assert best[0].relations[0].score != best[1].relations[0].score
    assert match_relations(best[1], best[0])[0] is not None


PORTRAIT = get_sample_data("grace_hopper.jpg", asfileobj=False)
PORTRAIT_BOXES = [[10, 20, 510, 600], [160, 20, 370, 150]]


@pytest.mark.parametrize("names", [["person", "hat"], ["worker", "hard hat"], ["Admiral", "cap"]])
def test_it_relates_given_boxes_under_names_that_it_never_saw(starter, names):
    best = starter(PORTRAIT, PORTRAIT_BOXES, names).relations[0]
    wearer, hat = names
    true = {(wearer, "wear", hat), (wearer, "has", hat), (hat, "on", wearer)}
    assert (best.subject.name, best.predicate, best.object.name) in true


def test_known_names_need_no_text_encoder(detr, monkeypatch):
    monkeypatch.delattr("relation_det.modeling.name_embedder.text_encoder")
    assert len(Predictor()(PORTRAIT, PORTRAIT_BOXES, ["Person", "hat"]))


def test_its_recall_with_true_boxes(detr, vrd_small, tmp_path):
    test = load_dataset("vrd_test")
    test = dataclasses.replace(test, records=test.records[:25])  # the cached one is shared
    write_scene_graph(test, file := str(tmp_path / "test.json"))
    assert main(["predict", file, "--boxes", file, "--no-pictures", "--output", str(tmp_path)]) == 0
    assert evaluate("vrd", file, tmp_path / "predictions.json")["rel/k1/R@20"] > 38


@pytest.mark.parametrize("for_boxes", [False, True])
def test_it_refuses_to_be_scored_on_vrds_training_labels(starter, tmp_path, for_boxes):
    dataset = load_dataset(draw_dataset(tmp_path, 1, seed=0))
    dataset.records[0]["file_name"] = json.loads(ORIGIN.read_bytes())["labels"][0] + ".jpg"
    with pytest.raises(InputError, match="must not be scored"):
        starter.runtime(for_boxes).provenance.is_training_set("mine", dataset)


@pytest.mark.parametrize("page", ["boxes.md", "architecture.md", "alerts.md"])
def test_the_python_in_its_docs_runs(detr, page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("photo.jpg").symlink_to(PORTRAIT)
    write_video("clip.mp4", [read_picture(PORTRAIT)])
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert re.search(
        "<worker 17, (wear|has), hard hat 4>|<sky 1, above, grass 2>|<person ., not wear, helmet>",
        capsys.readouterr().out,
    )
