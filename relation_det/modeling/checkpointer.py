"""`DetectionCheckpointer`, when it holds one of our models.

By itself it finds no hub name, runs a pickle's code, takes classes by position, and only warns of
weights that do not fit. It has no registry, so its `load` is wrapped. Other models see no change.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from detectron2.checkpoint import DetectionCheckpointer

from relation_det.data.catalog import load_dataset
from relation_det.modeling.loading import load_trained
from relation_det.modeling.meta_arch.model import RelationModel
from relation_det.modeling.pretrained import initialize
from relation_det.utils.errors import InputError
from relation_det.weights.checkpoint import read_contents
from relation_det.weights.sources import read_trained, stored_vocabulary

_stock_load = DetectionCheckpointer.load


@wraps(_stock_load)
def _load(
    self: DetectionCheckpointer, path: str, checkpointables: Sequence[str] | None = None
) -> dict[str, Any]:
    model = self.model
    if not isinstance(model, RelationModel):
        return _stock_load(self, path, checkpointables)
    path = str(path or "")
    is_run = path.endswith(".pth") and Path(path).is_file()
    rest = read_contents(path) if is_run else {}
    rest = {key: value for key, value in rest.items() if key != "model" and "model" in rest}
    resumed = [key for key in checkpointables or self.checkpointables if key in rest]
    resumed *= checkpointables is None or bool(checkpointables)
    if not resumed and "training" in rest and checkpointables is None and self.checkpointables:
        raise InputError(f"{path}: only `relation-det train --resume` can go on with this run.")
    if path and (resumed or not _is_starting(model, path)):
        load_trained(model, read_trained(path), path)
    else:
        initialize(model, path)
    model.source = path
    if model.training:  # a predictor has no need of the test sets
        _refuse_leaks(model)
    for key in resumed:
        self.checkpointables[key].load_state_dict(rest.pop(key))
    return rest


def _is_starting(model: RelationModel, path: str) -> bool:
    """Whether the weights are a start for training, and so need not all be there."""
    is_ready = bool(model.provenance.datasets) and model.source is None
    return model.training and (is_ready or stored_vocabulary(path) != model.vocabulary)


def _refuse_leaks(model: RelationModel) -> None:
    datasets = {}
    for name in model.cfg.DATASETS.TEST:
        with suppress(InputError):  # scoring will say so, if it comes to that
            datasets[name] = load_dataset(name)
    for name, dataset in datasets.items():
        model.provenance.is_training_set(name, dataset)


DetectionCheckpointer.load = _load
