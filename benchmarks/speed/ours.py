"""What users call. Each function prepares a job, and returns it for timing."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.speed.inputs import Inputs

Job = Callable[[], object]


def _trainer(config: str, inputs: Inputs):
    from relation_det.config.files import load_config
    from relation_det.engine.trainer import RelationTrainer

    settings = ["DATASETS.TRAIN", str(inputs.annotations), "DATASETS.TEST", []]
    settings += ["INPUT.MIN_SIZE_TRAIN", inputs.short_side, "INPUT.CROP.ENABLED", False]
    settings += ["SOLVER.IMS_PER_BATCH", 1, "OUTPUT_DIR", mkdtemp(dir=inputs.folder)]
    return RelationTrainer(load_config(config, settings))


def save_untrained(config: str, inputs: Inputs) -> Job:
    from relation_det.weights.checkpoint import Checkpoint

    model = _trainer(config, inputs).model
    checkpoint = Checkpoint(model.state_dict(), model.cfg, model.vocabulary)
    return lambda: checkpoint.save(inputs.weights(config))


def predict(config: str, inputs: Inputs) -> Job:
    from relation_det import Predictor

    predictor = Predictor(inputs.weights(config), short_side=inputs.short_side)
    return lambda: predictor(inputs.photo)


def train_step(config: str, inputs: Inputs) -> Job:
    trainer = _trainer(config, inputs)
    batches = iter(trainer.loader)
    return lambda: trainer.step(next(batches))


def onnx(config: str, inputs: Inputs) -> Job:
    import onnxruntime
    import torch

    from relation_det.data.pictures import read_picture

    path = inputs.weights(config).with_suffix(".onnx")
    command(["export", "--weights", inputs.weights(config), "--output", path])()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, {"image": read_picture(inputs.photo)})


def command(arguments: list[str | Path]) -> Job:
    program = [sys.executable, "-m", "relation_det", *arguments]
    return lambda: subprocess.run(program, check=True, capture_output=True)
