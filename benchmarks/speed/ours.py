"""What users call. Each function prepares a job, and returns it for timing."""

import subprocess
import sys
from tempfile import mkdtemp

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.timing import Job
from relation_det.utils.memory import reuse_freed_memory

STARTER = "starter"


def _trainer(config: str, inputs: Inputs):
    from relation_det.config.files import load_config
    from relation_det.engine.trainer import RelationTrainer

    settings = ["DATASETS.TRAIN", str(inputs.annotations), "DATASETS.TEST", []]
    settings += ["INPUT.MIN_SIZE_TRAIN", inputs.short_side, "INPUT.CROP.ENABLED", False]
    settings += ["SOLVER.IMS_PER_BATCH", 1, "OUTPUT_DIR", mkdtemp(dir=inputs.folder)]
    return RelationTrainer(load_config(config, settings))


def write_model(config: str, inputs: Inputs, onnx: bool = False) -> None:
    """As training would start it, since speed does not depend on the weights."""
    from relation_det.inference.export import export
    from relation_det.weights.sources import read_trained

    path = inputs.weights(config)
    if config == STARTER:
        read_trained(STARTER)  # downloads its trunk
    elif not path.exists():
        model = _trainer(config, inputs).model
        model.checkpoint().save(path)
    if onnx and not path.with_suffix(".onnx").exists():
        export(path, path.with_suffix(".onnx"))


def predict(config: str, inputs: Inputs) -> Job:
    from relation_det import Predictor

    reuse_freed_memory()  # as the command does
    predictor = Predictor(inputs.weights(config), short_side=inputs.short_side)
    return lambda: predictor(inputs.photo)


def predict_in_onnx(config: str, inputs: Inputs) -> Job:
    import numpy as np
    import onnxruntime
    from PIL import Image

    options = onnxruntime.SessionOptions()
    # Its threads would otherwise spin on into the peer's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(inputs.weights(config).with_suffix(".onnx"), options)
    return lambda: session.run(None, {"image": np.array(Image.open(inputs.photo))})


def command(config: str, inputs: Inputs, source: str) -> Job:
    """With its default outputs: JSON, annotated pictures or video, and the page."""
    words = [sys.executable, "-m", "relation_det", "predict", getattr(inputs, source)]
    words += ["--short-side", str(inputs.short_side), "--output", mkdtemp(dir=inputs.folder)]
    words += [] if config == STARTER else ["--weights", inputs.weights(config)]
    return lambda: subprocess.run(words, check=True, capture_output=True)


def train_step(config: str, inputs: Inputs) -> Job:
    reuse_freed_memory()
    trainer = _trainer(config, inputs)
    batches = iter(trainer.loader)
    return lambda: (trainer.step(next(batches)), trainer.step.read_losses())
