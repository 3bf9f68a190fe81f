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
from detectron2.utils.file_io import PathManager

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
    contents = read_contents(path) if path.endswith(".pth") and Path(path).is_file() else {}
    rest = contents if contents.pop("model", None) else {}  # or it holds nothing but weights
    wanted = self.checkpointables if checkpointables is None else checkpointables
    resumed = [key for key in wanted if key in rest]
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
PathManager.set_logging(False)  # iopath's telemetry hook fails, and prints a traceback
