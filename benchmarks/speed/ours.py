"""What users call. Each function prepares a job, and returns it for timing."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.timing import Job
from relation_det.utils.memory import reuse_freed_memory


def _trainer(model: str, inputs: Inputs):
    from relation_det.config.files import load_config
    from relation_det.engine.trainer import RelationTrainer

    settings = ["DATASETS.TRAIN", str(inputs.annotations), "DATASETS.TEST", []]
    settings += ["INPUT.MIN_SIZE_TRAIN", inputs.short_side, "INPUT.CROP.ENABLED", False]
    settings += ["SOLVER.IMS_PER_BATCH", inputs.batch, "DATALOADER.NUM_WORKERS", 0]
    settings += ["MODEL.DEVICE", inputs.device, "OUTPUT_DIR", mkdtemp(dir=inputs.folder)]
    settings += ["MODEL.WEIGHTS", ""] * inputs.random_weights
    return RelationTrainer(load_config(f"vrd/{model}_R_50.yaml", settings))


def _weights(model: str, inputs: Inputs, suffix: str = ".pth") -> Path:
    return inputs.folder / f"{model}{suffix}"


def write_model(model: str, inputs: Inputs) -> None:
    """As training would start it."""
    if not (path := _weights(model, inputs)).exists():
        _trainer(model, inputs).model.checkpoint().save(path)


def write_int8(model: str, inputs: Inputs, suffix: str) -> None:
    from relation_det.export.run import export

    if not (path := _weights(model, inputs, suffix)).exists():
        export(_weights(model, inputs), path, inputs.one_batch[0], report=lambda line: None)


def predict(model: str, inputs: Inputs, suffix: str = ".pth") -> Job:
    from relation_det import Predictor

    reuse_freed_memory()  # as the command does
    weights, photos = _weights(model, inputs, suffix), inputs.one_batch
    predictor = Predictor(weights, inputs.device, short_side=inputs.short_side)
    return lambda: predictor(photos)


def train(model: str, inputs: Inputs) -> Job:
    reuse_freed_memory()
    trainer = _trainer(model, inputs)
    batch = next(iter(trainer.loader))
    return lambda: (trainer.step(batch), trainer.step.read_losses())


def _command(source: str, model: str, inputs: Inputs) -> Job:
    """With its default outputs: JSON, annotated pictures or video, and the page."""
    words = [sys.executable, "-m", "relation_det", "predict", getattr(inputs, source)]
    words += ["--short-side", str(inputs.short_side), "--output", mkdtemp(dir=inputs.folder)]
    words += ["--weights", _weights(model, inputs), "--device", inputs.device]
    return lambda: subprocess.run(words, check=True, capture_output=True)


folder, video = partial(_command, "photos"), partial(_command, "video")
