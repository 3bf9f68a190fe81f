"""Precision curves for a model that is already trained."""

import logging
import sys
from collections.abc import Sequence

from relation_det.data.catalog import load_dataset
from relation_det.data.problems import require_pictures
from relation_det.engine.feature_cache import FeatureCache
from relation_det.engine.logs import logging_to
from relation_det.engine.testing import score_model
from relation_det.modeling import RelationModel, load_model
from relation_det.utils.errors import InputError


def calibrate(weights: str, datasets: Sequence[str], device: str | None = None) -> RelationModel:
    """The model, whose `calibration` is now that of these datasets."""
    model = load_model(weights, device)
    for name in datasets:
        require_pictures(dataset := load_dataset(name), name)
        if model.provenance.is_training_set(name, dataset):
            raise InputError(f"{name}: the model learnt from it. Give photos that it has not seen.")
    cache = FeatureCache(model.cfg, model) if model.is_frozen else None
    with logging_to(logging.StreamHandler(sys.stdout)):
        score_model(model.cfg, model, {name: {} for name in datasets}, cache)
    if not model.calibration:
        raise InputError(
            f"{datasets[0]}: the model finds none of its relations, so no precision can be "
            "measured. Check that it has labels, under the model's class names."
        )
    return model
