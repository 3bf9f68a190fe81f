"""Training under Detectron2's `DefaultTrainer`."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer
from torch import nn

from relation_det.config.unused import OF_OTHER_OPTIMIZERS, OF_OUR_TRAINER, refuse_unused
from relation_det.data.vocabulary import Vocabulary
from relation_det.engine.optimizer import build_adamw
from relation_det.engine.preflight import (
    check_device,
    check_freezing,
    check_queries,
    check_test_sets,
    load_training_sets,
)
from relation_det.engine.schedule import settle_schedule
from relation_det.modeling.meta_arch.model import RelationModel, build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.weights.provenance import Provenance


def build_optimizer(cfg: CfgNode, model: RelationModel) -> torch.optim.Optimizer:
    """Our AdamW, with its gradient clipping. It first calls `prepare_training`."""
    refuse_unused(cfg, OF_OTHER_OPTIMIZERS)
    prepare_training(cfg, model)
    return build_adamw(cfg, model)


def prepare_training(cfg: CfgNode, model: RelationModel) -> None:
    """Check the data, and fit both arguments to it in place. Call it before making an optimiser.

    `build_model` cannot tell training from prediction, and so takes the classes of MODEL.WEIGHTS;
    here the model gets those of the data. A schedule in epochs becomes steps. Mixed precision goes
    off on a CPU, where Detectron2 has none.
    """
    refuse_unused(cfg, OF_OUR_TRAINER)
    check_freezing(cfg)
    check_device(cfg)
    datasets = load_training_sets(cfg)
    vocabulary = Vocabulary.of(datasets)
    check_test_sets(cfg, vocabulary)
    with _defrosted(cfg):
        settle_schedule(cfg, vocabulary, sum(len(dataset.records) for dataset in datasets))
        cfg.SOLVER.AMP.ENABLED &= model.device.type == "cuda"
    if model.vocabulary != vocabulary:
        _rebuild(model, build_relation_model(cfg, vocabulary))
    check_queries(cfg, datasets, model.criterion.targets)
    model.provenance |= Provenance.of(datasets)
    model.calibration = {}


def _rebuild(model: RelationModel, fresh: RelationModel) -> None:
    """What the caller has frozen or loaded stays so."""
    learns = {name: one.requires_grad for name, one in model.named_parameters()}
    for name, parameter in fresh.named_parameters():
        parameter.requires_grad_(learns.get(name, parameter.requires_grad))
    if model.source is not None:
        initialize(fresh, model.source)
        fresh.source = model.source
    vars(model).update(vars(fresh))


@contextmanager
def _defrosted(cfg: CfgNode) -> Iterator[None]:
    was_frozen = cfg.is_frozen()
    cfg.defrost()
    try:
        yield
    finally:
        if was_frozen:
            cfg.freeze()


_stock_builder = DefaultTrainer.build_optimizer


def _default_optimizer(cls: type, cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """SGD, at the rates of AdamW, would leave our models untrained without a word."""
    if isinstance(model, RelationModel):
        return build_optimizer(cfg, model)
    return _stock_builder(cfg, model)


DefaultTrainer.build_optimizer = classmethod(_default_optimizer)
