import re
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.demo.drawing import draw_dataset
from relation_det.export import int8
from relation_det.export.cost import cost_of_int8
from relation_det.export.samples import CALIBRATION_PICTURES, Samples
from relation_det.metrics import evaluate
from relation_det.runtimes.engines import open_session
from tests.inference.scenes import paint, write_video

TESTS = Path(__file__).parents[1]
CHECKPOINT = TESTS / "weights/stored/dds_video_tiny.v1.pth"
EXPORTED = TESTS / "runtime/stored/dds_video_tiny.v1.onnx"


def small_network():
    """A residual block, and two linear layers of which one reads a few outsized channels."""
    random, tape = np.random.default_rng(0), ir.tape.Tape()

    def constant(values, dtype=np.float32):
        name = f"constant{len(tape.initializers)}"
        return tape.initializer(ir.tensor(np.asarray(values, dtype), name=name))

    def convolution(maps, inputs):
        weights = random.normal(size=(64, inputs, 3, 3)) / (3 * inputs**0.5)
        operands = [maps, constant(weights), constant(random.normal(size=64))]
        return tape.op("Conv", operands, {"pads": [1] * 4})

    image = ir.val("image", ir.DataType.FLOAT, [1, 3, "height", "width"])
    stem = tape.op("Relu", [convolution(image, 3)])
    block = tape.op("Relu", [tape.op("Add", [convolution(stem, 64), stem])])
    rows = tape.op("Transpose", [tape.op("Reshape", [block, constant([64, -1], np.int64)])])
    outsized = np.where(np.arange(64) < 2, 40, 1)
    rows = tape.op("Mul", [rows, constant(outsized)])
    wide = tape.op("MatMul", [rows, constant(random.normal(size=(64, 256)) / outsized[:, None])])
    wide = tape.op("Add", [wide, constant(random.normal(size=256) * 9)])
    operands = [wide, constant(random.normal(size=(64, 256))), constant(random.normal(size=64))]
    result = tape.op("Gemm", operands, {"transB": 1})
    result.name, result.dtype = "result", ir.DataType.FLOAT
    parts = {"nodes": tape.nodes, "initializers": tape.initializers, "opset_imports": {"": 20}}
    return ir.Model(ir.Graph([image], [result], name="small", **parts), ir_version=10)


@pytest.fixture(scope="module")
def quantized():
    """The model's bytes before and after, and an input that it was not calibrated on."""
    *examples, new = (
        {"image": np.random.default_rng(seed).normal(size=(1, 3, 48, 48)).astype(np.float32)}
        for seed in range(4)
    )
    model = small_network()
    before = ir.to_proto(model).SerializeToString()
    int8.quantize(model, examples)
    return before, ir.to_proto(model).SerializeToString(), new


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean(0))


def test_large_layers_run_in_int8_kernels_and_lose_little(quantized, tmp_path):
    before, after, new = quantized
    assert error(open_session(after)(new)["result"], open_session(before)(new)["result"]) < 0.09
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(after, options, disabled_optimizers=["MatMulAddFusion"])
    kinds = [node.op_type for node in ir.load(tmp_path / "fused.onnx").graph]
    assert (kinds.count("QLinearConv"), kinds.count("MatMulIntegerToFloat")) == (1, 2)


def test_no_two_products_can_overflow_16_bits(quantized):
    """So a CPU without VNNI gives what the same numbers give in float arithmetic."""
    _, after, new = quantized
    weights = ir.from_proto(onnx.load_from_string(after)).graph.initializers.values()
    whole = [one.const_value.numpy() for one in weights if one.dtype == ir.DataType.INT8]
    assert 2**14 < 2 * 255 * max(int(np.abs(one).max()) for one in whole) < 2**15
    plainly = onnxruntime.SessionOptions()
    plainly.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [expected] = onnxruntime.InferenceSession(after, plainly).run(None, new)
    assert error(open_session(after)(new)["result"], expected) < 0.005


def test_samples_are_spread_over_a_video_or_a_folder(tmp_path):
    frames = [paint(red=(at, 0, at + 5, 5)) for at in range(48)]
    samples = Samples(write_video(tmp_path / "a.mp4", frames))
    assert [int(one[0, :, 1].argmin()) for one in samples.pictures] == list(range(0, 48, 4))
    folder = draw_dataset(tmp_path / "drawn", 30, seed=0).with_name("pictures")
    assert len({one.tobytes() for one in Samples(folder).pictures}) == CALIBRATION_PICTURES


def test_the_recall_that_is_printed_is_what_the_commands_give(tmp_path):
    clips = draw_dataset(tmp_path, 6, seed=7, video=True)
    [line] = cost_of_int8(str(CHECKPOINT), EXPORTED, Samples(clips))
    command = ["predict", "--weights", str(EXPORTED), str(clips), "--no-pictures"]
    assert main([*command, "--output", str(tmp_path / "out")]) == 0
    recall = evaluate("vrd", clips, tmp_path / "out/predictions.json")["rel/k1/R@50"]
    assert re.findall(r"\d+\.\d", line) == ["0.0", f"{recall:.1f}", f"{recall:.1f}"]
    assert f"on {len(load_dataset(clips).records)} labelled" in line
    assert (
        "100%" in list(cost_of_int8(str(CHECKPOINT), EXPORTED, Samples(tmp_path / "pictures")))[-1]
    )


@pytest.mark.parametrize(
    ("photos", "message"),
    [("absent", "no such file"), (".", "no picture that can be read"), ("0", "not live video")],
)
def test_bad_photos_stop_it_before_any_work(photos, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("broken.jpg").write_text("no picture")
    assert main(["export", "--output", "m.onnx", "--int8", photos]) == 2
    assert message in capsys.readouterr().err
    assert not Path("m.onnx").exists()
