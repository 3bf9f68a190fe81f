"""What users call. Each function prepares a job, and returns it for timing."""

from collections.abc import Callable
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
    return lambda: (trainer.step(next(batches)), trainer.step.read_losses())
