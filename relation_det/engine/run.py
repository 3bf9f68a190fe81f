"""What `relation-det train` does in each process."""

import logging
import sys
from pathlib import Path

from detectron2.config import CfgNode

from relation_det.engine.feature_cache import FeatureCache
from relation_det.engine.launch import on_main_process
from relation_det.engine.logs import logging_to
from relation_det.engine.preflight import check_test_sets
from relation_det.engine.run_folder import FINAL, RunFolder
from relation_det.engine.testing import Scores, build_evaluators, score_model
from relation_det.engine.trainer import RelationTrainer
from relation_det.metrics.protocols import MODES
from relation_det.modeling.loading import load_trained
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.utils.errors import InputError
from relation_det.weights.hub import is_hub_name
from relation_det.weights.sources import read_trained


def train(cfg: CfgNode, resume: bool = False) -> Scores:
    with logging_to(logging.StreamHandler(sys.stdout)):
        return RelationTrainer(cfg, resume).train()


def evaluate_only(cfg: CfgNode) -> Scores:
    """Scores MODEL.WEIGHTS; or, where those are only a starting point, OUTPUT_DIR's final model."""
    if not cfg.DATASETS.TEST:
        raise InputError("there is nothing to score on. Add DATASETS.TEST and an annotation file.")
    weights, folder = cfg.MODEL.WEIGHTS, RunFolder(cfg.OUTPUT_DIR, keep=0)
    if not weights or is_hub_name(weights):
        weights = str(folder.path / FINAL)
        if not Path(weights).exists():
            raise InputError(f"{weights} does not exist. Name a trained model in MODEL.WEIGHTS.")
    checkpoint = read_trained(weights)
    model = build_relation_model(cfg, checkpoint.vocabulary)
    load_trained(model, checkpoint, weights)
    check_test_sets(cfg, checkpoint.vocabulary)
    if not checkpoint.provenance.photos and Path(weights).parent.resolve() == folder.path.resolve():
        on_main_process(folder.migrate)
    evaluators = build_evaluators(cfg, model, MODES)
    cache = FeatureCache(cfg, model) if model.is_frozen else None
    with logging_to(logging.StreamHandler(sys.stdout)):
        return score_model(cfg, model, evaluators, cache)
