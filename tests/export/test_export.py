import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from relation_det import InputError, Predictor
from relation_det.cli.main import main
from relation_det.data.mapper import prepare_picture
from relation_det.export.tracing import OUTPUTS
from relation_det.modeling import load_model
from tests.tiny import VOCABULARY, random_sample, save_model, tiny_model

ONE_LAYER = ["MODEL.PST.DECODER_LAYERS", 1, "MODEL.DDS.OBJECT_DECODER_LAYERS", 1]


@pytest.fixture(scope="module", params=["vrd/pst_R_50", "vrd/dds_R_50", "quick/dds_video_tiny"])
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    factor = ["MODEL.RELATION.DUPLICATE_FACTOR", 0.3, "MODEL.RELATION.SEEDING.SHARED_BOXES", True]
    factor *= request.param.startswith("quick")
    weights = save_model(tiny_model(request.param, *ONE_LAYER, *factor), folder / "model.pth")
    assert main(["export", "--weights", str(weights), "--output", str(folder / "m.onnx")]) == 0
    return load_model(weights, "cpu"), folder / "m.onnx"


@pytest.mark.parametrize("size", [(64, 96), (171, 125), (20, 300)])
def test_onnx_runtime_agrees_with_pytorch_over_five_frames(exported, size):
    model, path = exported
    session = onnxruntime.InferenceSession(path)
    assert [one.name for one in session.get_outputs()][:8] == OUTPUTS + ["next_state"] * bool(
        model.state_shape
    )
    ours = {}
    theirs = {"state": np.zeros(model.state_shape, np.float32)} if model.state_shape else {}
    for frame in range(5):
        image = random_sample(frame, size)["image"]
        [expected] = model([{"image": image, "height": 1, "width": 1, **ours}])
        got = session.run(None, {"image": image.permute(1, 2, 0).numpy(), **theirs})
        for name, values in zip(OUTPUTS, got, strict=False):
            field = expected["relations"].get(name)
            np.testing.assert_allclose(values, getattr(field, "tensor", field), atol=1e-3)
        if model.state_shape:
            ours, theirs = {"state": expected["state"]}, {"state": got[-1]}
            np.testing.assert_allclose(got[-1], expected["state"], atol=1e-3)


def scores_of(predictor, frames, boxes=None):
    """Of each frame's best relations, in a video."""
    names = boxes and (VOCABULARY.thing_classes[0], "new", None) * (len(boxes) // 3)
    stream = predictor.stream()
    graphs = [stream(one, boxes=boxes, classes=names) for one in frames]
    return [
        {
            (r.subject.name, r.subject.id, r.predicate, r.object.name, r.object.id): r.score
            for r in g
        }
        for g in graphs
    ]


def test_the_predictor_gives_the_checkpoints_graphs(exported):
    model, path = exported
    frames = [
        random_sample(frame, (90, 140))["image"].permute(1, 2, 0).numpy() for frame in range(3)
    ]
    settings = {"device": "cpu", "min_score": 0, "max_relations": 5, "float32": True}
    both = [Predictor(one, **settings) for one in (path, path.with_name("model.pth"))]
    corners = np.sort(np.random.default_rng(0).random((21, 2, 2)) * (140, 90), 1).reshape(-1, 4)
    for boxes in [None, corners[:3].tolist(), corners.tolist()]:
        if boxes and not model.network.takes_boxes:
            with pytest.raises(InputError, match="finds its own boxes"):
                scores_of(both[0], frames, boxes)
            continue
        found, expected = (scores_of(one, frames, boxes) for one in both)
        assert expected[0]
        assert found == [pytest.approx(one, rel=1e-2) for one in expected]


def test_the_file_names_its_classes_and_no_local_path(exported):
    metadata = onnxruntime.InferenceSession(exported[1]).get_modelmeta().custom_metadata_map
    onnx.checker.check_model(exported[1])
    assert json.loads(metadata["predicate_classes"]) == VOCABULARY.predicate_classes
    assert json.loads(metadata["preprocessing"])["short_side"] == 64
    assert str(Path(__file__).parents[2]).encode() not in exported[1].read_bytes()


def test_the_example_runs_without_torch(exported, tmp_path):
    model, path = exported
    rgb = random_sample(0)["image"].permute(1, 2, 0).numpy()
    Image.fromarray(rgb).save(tmp_path / "photo.png")
    example = Path(__file__).parents[2] / "examples/run_onnx.py"
    run = "import runpy, sys; sys.modules.update(torch=None, relation_det=None); "
    run += f"runpy.run_path({str(example)!r}, run_name='__main__')"
    command = [sys.executable, "-c", run, path, "photo.png", "photo.png"]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    best = model([prepare_picture(model.cfg, rgb)])[0]["relations"][0]
    box = best.subject_boxes.tensor[0].round().int().tolist()
    assert len(lines) == 10
    assert f"{VOCABULARY.thing_classes[best.subject_classes]} {box}" in lines[0]


def test_safetensors_give_the_same_model_and_overwrite_nothing(tmp_path, capsys):
    model = tiny_model("vrd/dds_R_50", "MODEL.DEVICE", "cpu").eval()
    output = tmp_path / "model.safetensors"
    command = [
        "export",
        "--weights",
        str(save_model(model, tmp_path / "m.pth")),
        "--output",
        str(output),
    ]
    assert main(command) == 0
    loaded = load_model(output, "cpu")
    assert loaded.vocabulary == VOCABULARY
    scores = [one([random_sample(0)])[0]["relations"].predicate_scores for one in (model, loaded)]
    torch.testing.assert_close(*scores)
    assert main(command) == 2
    assert "exists already" in capsys.readouterr().err
