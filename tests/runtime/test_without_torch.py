"""An exported file of format 1, which every later release must run with the `runtime` extra alone.

It is `tests/weights/stored/dds_video_tiny.v1.pth`, exported. `make test-scoring` runs these tests
where PyTorch is not installed, and OpenVINO is.
"""

import csv
import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from PIL import Image

from relation_det import InputError, Predictor
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.demo.drawing import draw_dataset
from relation_det.metrics import evaluate

STORED = Path(__file__).with_name("stored") / "dds_video_tiny.v1.onnx"

# Runs the command, and tells what it imported. Any use of the network is refused and told too.
WATCHED = """
import json, os, sys
told = {"network": []}
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        told["ORT_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"]  # or it is not imported
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        told["network"].append(event)
        raise OSError
sys.addaudithook(watch)
from relation_det.cli.main import main
assert main(sys.argv[1:]) == 0
print(json.dumps(told | {"modules": [name for name, one in sys.modules.items() if one]}))
"""


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return draw_dataset(tmp_path_factory.mktemp("clips"), 15, seed=7, video=True)


@pytest.fixture(scope="module")
def predictor():
    return Predictor(STORED)


def test_the_command_carries_the_state_and_imports_neither_torch_nor_telemetry(clips, tmp_path):
    # A stand-in for the package through which OpenVINO reports. It can send nothing.
    (tmp_path / "openvino_telemetry.py").write_text("open('telemetry was imported', 'w').close()")
    paths = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    environment = os.environ | {"PYTHONPATH": paths}
    del environment["ORT_DISABLE_TELEMETRY"]
    command = ["predict", "--weights", STORED, clips, "--output", "out", "--no-pictures"]
    printed = subprocess.check_output(
        [sys.executable, "-c", WATCHED, *command], cwd=tmp_path, env=environment
    )
    told = json.loads(printed.splitlines()[-1])
    assert not {"torch", "detectron2", "fvcore", "transformers"} & set(told["modules"])
    assert not told["network"]
    assert not (tmp_path / "telemetry was imported").exists()
    if find_spec("onnxruntime"):
        assert told["ORT_DISABLE_TELEMETRY"] == "1"
    else:
        assert "openvino.tools.ovc" in told["modules"]  # which reports its own import
    # One frame cannot tell "approaches" from "leaves", so without the state it would be near 50.
    assert evaluate("vrd", clips, tmp_path / "out/predictions.json")["rel/k1/R@10"] > 78


def test_a_video_gets_its_alerts_and_page(clips, tmp_path):
    dataset = load_dataset(clips)
    first, *others = (Image.open(one["file_name"]) for one in dataset.records[:4])
    first.save(tmp_path / "clip.png", save_all=True, append_images=others, duration=200)
    rule, out = "cross approaches cross", tmp_path / "out"  # as the checkpoint sees it
    command = ["predict", "--weights", STORED, tmp_path / "clip.png", "--alert", rule]
    assert main([*map(str, command), "--output", str(out)]) == 0
    with (out / "alerts.csv").open(encoding="utf-8-sig") as file:
        assert (rule, "4") in [(row["rule"], row["last_frame"]) for row in csv.DictReader(file)]
    assert "clip.png" in (out / "index.html").read_text(encoding="utf-8")
    assert (out / "videos/0001-clip.mp4").stat().st_size


def test_given_boxes_come_back_unchanged_from_a_list_or_a_detector(predictor, clips):
    photo = load_dataset(clips).records[0]["file_name"]
    boxes, names = [(5, 5, 40.5, 40), (60, 60, 90, 95), (9, 70, 30, 99)], ["circle", "Äpfel", "x"]
    for count in (0, 1, 3):
        graph = predictor(photo, boxes[:count], names[:count])
        found = [(one.name, one.box) for one in graph.entities]
        assert found == list(zip(names, boxes[:count], strict=False))
    assert Predictor(STORED, detector=lambda _: (boxes, names))(photo).to_dict() == graph.to_dict()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda _: b"", "damaged"),
        (lambda _: b"not a model", "damaged"),
        (lambda data: data.replace(b"MatMul", b"MatMux"), "damaged"),
        (lambda data: data.replace(b'"short_side":', b'"short_edge":'), "damaged"),
        (lambda data: data.replace(b'{"version":1', b'{"version":9'), "Upgrade"),
        (lambda data: data.replace(b"n_boxes", b"n_other"), "relation-det export"),
    ],
)
def test_a_bad_file_is_named(change, message, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(change(STORED.read_bytes()))
    with pytest.raises(InputError, match=rf"bad\.onnx: .*{message}"):
        Predictor(tmp_path / "bad.onnx")


def test_what_only_a_checkpoint_can_do_is_refused(predictor, clips):
    for options in ({"device": "cuda"}, {"compile": True}):
        with pytest.raises(InputError, match="give the checkpoint"):
            Predictor(STORED, **options)
    with pytest.raises(InputError, match="Give the checkpoint"):
        predictor.attention(load_dataset(clips).records[0]["file_name"])
