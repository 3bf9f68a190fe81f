"""What `relation-det train` does in each process."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.utils import comm

from relation_det.engine.feature_cache import FeatureCache
from relation_det.engine.preflight import check_test_sets
from relation_det.engine.run_folder import RunFolder
from relation_det.engine.scoring import Scores, build_evaluators, score_model
from relation_det.engine.trainer import RelationTrainer
from relation_det.metrics.errors import InputError
from relation_det.modeling.backbones.trunk import FrozenTrunk
from relation_det.modeling.loading import load_exactly
from relation_det.modeling.meta_arch import build_relation_model
from relation_det.weights.sources import is_hub_name, read_trained


def train(cfg: CfgNode, resume: bool = False) -> Scores:
    with _logging_to(logging.StreamHandler(sys.stdout)):
        trainer = RelationTrainer(cfg, resume)
        with _logging_to(logging.FileHandler(Path(cfg.OUTPUT_DIR) / "log.txt", "a", "utf-8", True)):
            return trainer.train()


def evaluate_only(cfg: CfgNode) -> Scores:
    """Scores MODEL.WEIGHTS; or, where those are only a starting point, OUTPUT_DIR's final model."""
    if not cfg.DATASETS.TEST:
        raise InputError("there is nothing to score on. Add DATASETS.TEST and an annotation file.")
    weights = cfg.MODEL.WEIGHTS
    if not weights or is_hub_name(weights):
        weights = str(RunFolder(cfg.OUTPUT_DIR, keep=0).final)
        if not Path(weights).exists():
            raise InputError(f"{weights} does not exist. Name a trained model in MODEL.WEIGHTS.")
    checkpoint = read_trained(weights)
    check_test_sets(cfg, checkpoint.vocabulary)
    model = build_relation_model(cfg, checkpoint.vocabulary)
    load_exactly(model, checkpoint.weights, weights)
    cache = FeatureCache(cfg, model) if isinstance(model.backbone, FrozenTrunk) else None
    with _logging_to(logging.StreamHandler(sys.stdout)):
        return score_model(cfg, model, build_evaluators(cfg, model), cache)


@contextmanager
def _logging_to(handler: logging.Handler) -> Iterator[None]:
    """Unlike Detectron2's `setup_logger`, this ends, so one program can train several models."""
    handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
    if not comm.is_main_process():
        handler = logging.NullHandler()
    loggers = [logging.getLogger(name) for name in ("detectron2", "relation_det")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.removeHandler(handler)
            logger.setLevel(level)
        handler.close()
