"""The libraries that run ONNX. Both report their use to their makers unless they are told not to.

ONNX Runtime loads a model about four times as fast. OpenVINO serves where it has no build.
"""

import os
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec

import numpy as np

from relation_det.runtimes.onnx_file import PartModel

type Arrays = Mapping[str, np.ndarray]
type Session = Callable[[Arrays], Arrays]
"""From inputs to outputs, by name. Inputs that the graph does not have are passed over."""

# ONNX Runtime's optimisers. The first would leave some int8 layers to run in float32. Each of the
# others walks the whole graph as it loads, and gains little on one that export has simplified.
_LEFT_OUT = [
    "MatMulAddFusion",
    *("ConstantFolding", "ConstantSharing", "CommonSubexpressionElimination", "ReshapeFusion"),
    *("Level1_RuleBasedTransformer", "TransposeOptimizer", "GatherSliceToSplitFusion"),
    *("SkipLayerNormFusion", "BiasSkipLayerNormFusion", "GroupQueryAttentionFusion"),
    *("DoubleQDQPairsRemover", "WeightBiasQuantization", "GemmActivationFusion", "QuickGeluFusion"),
]


def open_session(model: bytes | PartModel) -> Session:
    """For a part of our file or any serialised ONNX model, on the CPU."""
    is_second_choice = not find_spec("onnxruntime") and find_spec("openvino")
    # As PyTorch and NumPy read it. With 0, the library counts the cores.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    engine = _in_openvino if is_second_choice else _in_onnx_runtime
    return engine(model, int(threads) if threads.isdecimal() else 0)


def _in_onnx_runtime(model: bytes | PartModel, threads: int) -> Session:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library is first imported
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the program had imported it already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Between pictures, the cores are for the threads that decode and draw.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.graph_optimizations_loop_level", "0")
    if isinstance(model, PartModel):
        model, weights = model.split()
        buffers = [np.frombuffer(one, np.uint8) for one in weights.values()]
        options.add_external_initializers_from_files_in_memory(
            list(weights), buffers, list(map(len, buffers))
        )
    session = onnxruntime.InferenceSession(
        model, options, ["CPUExecutionProvider"], disabled_optimizers=_LEFT_OUT
    )
    inputs = [one.name for one in session.get_inputs()]
    outputs = [one.name for one in session.get_outputs()]

    def run(given: Arrays) -> Arrays:
        found = session.run(outputs, {name: given[name] for name in inputs})
        return dict(zip(outputs, found, strict=True))

    return run


def _in_openvino(model: bytes | PartModel, threads: int) -> Session:
    # All that it sends goes through this package, in whose absence it uses a stub.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    core, model = openvino.Core(), model.whole() if isinstance(model, PartModel) else model
    # It would otherwise run boxes, too, in bfloat16 or float16 where the CPU has them.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(core.read_model(model), "CPU", settings)
    inputs = [one.any_name for one in compiled.inputs]

    def run(given: Arrays) -> Arrays:
        found = compiled.create_infer_request().infer({name: given[name] for name in inputs})
        return {name: value for port, value in found.items() for name in port.names}

    return run
