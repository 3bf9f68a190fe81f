"""The training loop."""

import logging
import math
import secrets
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer, HookBase, TrainerBase, default_writers, hooks
from detectron2.solver import build_lr_scheduler
from detectron2.utils import comm
from detectron2.utils.events import EventStorage

from relation_det.config.files import restore_config
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import RelationDataset
from relation_det.data.loader import build_train_loader
from relation_det.data.mapper import RelationMapper
from relation_det.data.vocabulary import Vocabulary
from relation_det.data.without_photos import with_labels_alone
from relation_det.engine.feature_cache import FeatureCache
from relation_det.engine.feature_mapper import FeatureMapper
from relation_det.engine.launch import on_main_process
from relation_det.engine.logs import logging_to
from relation_det.engine.optimizer import build_adamw, restore_optimizer
from relation_det.engine.preflight import (
    check_best_metric,
    check_device,
    check_queries,
    check_settings,
    check_test_sets,
    load_training_sets,
)
from relation_det.engine.resuming import check_resumable
from relation_det.engine.run_folder import BEST, FINAL, RunFolder
from relation_det.engine.schedule import settle_schedule
from relation_det.engine.step import TrainingStep
from relation_det.engine.testing import Scores, build_evaluators, score_model
from relation_det.modeling.hardware import compile_encoders
from relation_det.modeling.loading import load_exactly
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.utils.signals import STOP_SIGNALS, on_signals
from relation_det.weights.checkpoint import Checkpoint
from relation_det.weights.provenance import Provenance

logger = logging.getLogger(__name__)
LOG_LINES, LONGEST_LOG_PERIOD = 10, 20
HISTORY_LENGTH = 1000


class RelationTrainer(TrainerBase):
    """Trains by a config, and ends with OUTPUT_DIR/model_final.pth.

    Data order, augmentation and dropout follow from the seed and the step alone. So a resumed run
    ends with the very weights of an unbroken one.
    """

    def __init__(self, cfg: CfgNode, resume: bool = False) -> None:
        super().__init__()
        check_settings(cfg)
        check_device(cfg)
        self.cfg = cfg = DefaultTrainer.auto_scale_workers(cfg, comm.get_world_size()).clone()
        cfg.defrost()
        torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
        self.folder = RunFolder(cfg.OUTPUT_DIR, cfg.MODEL.RELATION.TRAIN.KEEP_CHECKPOINTS)
        if not resume:
            self.folder.require_unused()
        resumed = self.folder.newest() if resume else None
        if cfg.SEED < 0:
            fresh = comm.all_gather(secrets.randbelow(2**31))[0]
            cfg.SEED = resumed.config["SEED"] if resumed else fresh

        datasets = load_training_sets(cfg)
        self.data = Provenance.of(datasets)
        if cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
            datasets = [
                replace(dataset, records=[one for one in dataset.records if one["annotations"]])
                for dataset in datasets
            ]
        if names := cfg.MODEL.RELATION.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS:
            datasets = with_labels_alone(datasets, {name: load_dataset(name) for name in names})
        vocabulary = Vocabulary.of(datasets)
        self.records = [record for dataset in datasets for record in dataset.records]
        settle_schedule(cfg, vocabulary, len(self.records), resumed)
        check_test_sets(cfg, vocabulary)
        torch.manual_seed(cfg.SEED)
        self.model = build_relation_model(cfg, vocabulary).train()
        self.model.provenance = self.data
        check_queries(cfg, datasets, self.model.criterion.targets)
        check_best_metric(cfg)
        self.optimizer = build_adamw(cfg, self.model)
        self.scheduler = build_lr_scheduler(cfg, self.optimizer)
        self.max_iter, self.best_score, self.scores = cfg.SOLVER.MAX_ITER, -math.inf, Scores()
        if resumed:
            self._resume(resumed)
        else:
            initialize(self.model, cfg.MODEL.WEIGHTS)
        self.evaluators = build_evaluators(cfg, self.model)
        on_main_process(self.folder.require_free)

        if cfg.MODEL.RELATION.TRAIN.COMPILE:
            compile_encoders(self.model)
        self.step = TrainingStep(cfg, self.model, self.optimizer)
        if resumed:
            self.step.load_state_dict(resumed.training)
        self.cache: FeatureCache | None = None
        temporal = self.model.state_shape is not None
        mapper = self.build_mapper(datasets)
        self.loader = build_train_loader(cfg, datasets, mapper, temporal, self.start_iter)
        self.log_period = min(max(self.max_iter // LOG_LINES, 1), LONGEST_LOG_PERIOD)
        # Reading the losses makes the host wait for a GPU.
        self.reading_period = 1 if self.model.device.type == "cpu" else self.log_period

    def _resume(self, stored: Checkpoint) -> None:
        before = restore_config(stored.config, self.cfg.OUTPUT_DIR)
        check_resumable(stored, before, self.cfg, self.model.vocabulary, self.data)
        load_exactly(self.model, stored.weights, self.cfg.OUTPUT_DIR)
        restore_optimizer(self.optimizer, stored, before, self.model)
        self.model.provenance |= stored.provenance
        self.start_iter, self.best_score = stored.training["steps"], stored.training["best"]
        if not stored.provenance.photos:
            on_main_process(self.folder.migrate)

    def build_mapper(self, datasets: list[RelationDataset]) -> RelationMapper:
        if not self.model.is_frozen:
            return RelationMapper(self.cfg, datasets=datasets)
        self.cfg.DATALOADER.NUM_WORKERS = 0  # the cache runs the model for what it lacks
        self.cache = FeatureCache(self.cfg, self.model)
        return FeatureMapper(self.cfg, self.cache, datasets)

    def build_hooks(self) -> list[HookBase]:
        if not comm.is_main_process():
            return []
        writers = default_writers(str(self.folder.path), self.max_iter)
        return [hooks.IterationTimer(), hooks.PeriodicWriter(writers, self.log_period)]

    def train(self) -> Scores:
        """The last scores. SIGTERM and Ctrl-C save, and raise `KeyboardInterrupt`."""
        with ExitStack() as stack:
            on_main_process(lambda: stack.enter_context(self.folder.claimed(self.cfg.dump())))
            log = logging.FileHandler(self.folder.path / "log.txt", "a", "utf-8", delay=True)
            stack.enter_context(logging_to(log))
            if self.cache:
                self.cache.fill(self.records[comm.get_rank() :: comm.get_world_size()])
            self.register_hooks(self.build_hooks())
            self._loop()
        return self.scores

    def _loop(self) -> None:
        self._batches = iter(self.loader)
        self.iter = self.start_iter
        signals: list[int] = []
        with EventStorage(self.start_iter) as self.storage:
            self.before_train()
            try:
                with on_signals(STOP_SIGNALS, signals.append):
                    while self.iter < self.max_iter:
                        self.before_step()
                        self.run_step()
                        self.after_step()
                        self.iter += 1
                        self._between_steps(stopping=any(comm.all_gather(bool(signals))))
                on_main_process(lambda: self._save_model(FINAL))
                best = self.best_score
                self._score()
                if any(comm.all_gather(bool(self.model.calibration))):
                    on_main_process(lambda: self.folder.save(self.model.checkpoint(), FINAL))
                if any(comm.all_gather(self.best_score > best)):
                    self._save_for_resuming()  # so that a longer run knows the score to beat
            finally:
                self._batches.close()
                self.after_train()

    def run_step(self) -> None:
        seed = np.random.SeedSequence([self.cfg.SEED, self.iter, comm.get_rank()])
        torch.manual_seed(int(seed.generate_state(1)[0]))
        self.scheduler.last_epoch = self.iter
        for group, rate in zip(self.optimizer.param_groups, self.scheduler.get_lr(), strict=True):
            group["lr"] = rate
        start = time.perf_counter()
        batch = next(self._batches)
        self.storage.put_scalar("data_time", time.perf_counter() - start)
        self.step(batch)
        self.model.calibration = {}  # it held for the weights before this step
        self.storage.put_scalar("lr", self.optimizer.param_groups[0]["lr"], smoothing_hint=False)
        if (self.iter + 1) % self.reading_period == 0 or self.iter + 1 == self.max_iter:
            self._record_losses()

    def _record_losses(self) -> None:
        """Raises if one is not finite, so it comes before every save."""
        for losses in self.step.read_losses():
            self.storage.put_scalars(total_loss=sum(losses.values()), **losses)
        for history in self.storage.histories().values():
            del history.values()[:-HISTORY_LENGTH]

    def _between_steps(self, stopping: bool) -> None:
        def is_due(period: int) -> bool:
            return period > 0 and self.iter % period == 0

        is_last = self.iter == self.max_iter
        if is_due(self.cfg.TEST.EVAL_PERIOD) and not (is_last or stopping):
            self._score()
        if is_due(self.cfg.SOLVER.CHECKPOINT_PERIOD) or is_last or stopping:
            self._save_for_resuming()
        if stopping:
            logger.info("Stopped after step %d. Add --resume to go on.", self.iter)
            raise KeyboardInterrupt

    def _save_for_resuming(self) -> None:
        self._record_losses()
        checkpoint = self.model.checkpoint()
        checkpoint.training = self.step.state_dict() | {
            "steps": self.iter,
            "best": self.best_score,
            "data": self.data.datasets,
        }
        on_main_process(
            lambda: logger.info("Saved %s", self.folder.save_numbered(checkpoint, self.iter))
        )

    def _save_model(self, name: str) -> None:
        logger.info("Saved %s", self.folder.save(self.model.checkpoint(), name))

    def _score(self) -> None:
        self._record_losses()
        self.scores = score_model(self.cfg, self.model, self.evaluators, self.cache)
        self.storage.iter = self.iter  # writers skip a step that they have written
        for name, metrics in self.scores.items():
            prefix = f"{name}/" if len(self.scores) > 1 else ""
            scalars = {prefix + metric: value for metric, value in metrics.items()}
            self.storage.put_scalars(**scalars, smoothing_hint=False)
        metric = self.cfg.MODEL.RELATION.TRAIN.BEST_METRIC
        if metric and self.scores:
            score = next(iter(self.scores.values()))[metric]
            if score > self.best_score:
                self.best_score = score
                self._save_model(BEST)
