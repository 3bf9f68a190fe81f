"""Scoring a model on a config's test sets."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.evaluation import inference_context, inference_on_dataset
from detectron2.utils import comm
from torch import nn

from relation_det.data.catalog import load_dataset
from relation_det.data.loader import build_test_loader
from relation_det.data.mapper import Sample
from relation_det.engine.feature_cache import FeatureCache
from relation_det.evaluation import RelationEvaluator
from relation_det.evaluation.calibrator import Calibrator, calibration_of
from relation_det.metrics.protocols import find_protocol, has_mode
from relation_det.metrics.tables import modes_table
from relation_det.modeling import RelationModel
from relation_det.modeling.hardware import without_tf32
from relation_det.utils.files import user_path

logger = logging.getLogger(__name__)
Scores = dict[str, dict[str, float]]
# Test set -> what the model is given, as a mode's name -> evaluator. The model's own mode is first.
Evaluators = dict[str, dict[str, RelationEvaluator]]


def build_evaluators(cfg: CfgNode, model: RelationModel, modes: Sequence[str] = ()) -> Evaluators:
    """For the model's own mode, and for those of `modes` that it can run in.

    They write to OUTPUT_DIR/inference; to numbered folders in it, for several test sets; and to a
    folder below that for each further mode.
    """
    names, root = cfg.DATASETS.TEST, user_path(cfg.OUTPUT_DIR) / "inference"
    return {
        name: _for_test_set(
            cfg,
            model,
            name,
            root / f"{number}_{Path(name).stem}" if len(names) > 1 else root,
            modes,
        )
        for number, name in enumerate(names, start=1)
    }


def _for_test_set(
    cfg: CfgNode, model: RelationModel, name: str, folder: Path, modes: Sequence[str]
) -> dict[str, RelationEvaluator]:
    dataset, network = load_dataset(name), model.network
    protocol = cfg.MODEL.RELATION.PROTOCOL or dataset.protocol
    own = "predcls" if network.needs_boxes else "sgdet"
    can_run = {
        "sgdet": not network.needs_boxes,
        "sgcls": network.takes_boxes and has_mode(protocol, "sgcls"),
        "predcls": network.takes_boxes,
    }
    return {
        mode: RelationEvaluator(
            name,
            folder if mode == own else folder / mode,
            protocol,
            model.vocabulary,
            mode=mode if _ranks_all_pairs(protocol, mode) else "sgdet",
            on_training_set=model.provenance.is_training_set(name, dataset),
            quiet=mode != own,
        )
        for mode in dict.fromkeys([own, *modes])
        if can_run[mode]
    }


def _ranks_all_pairs(protocol: str, mode: str) -> bool:
    """Otherwise, a model that is given the true boxes is scored as if it had detected them."""
    return has_mode(protocol, mode) and not find_protocol(protocol, mode).gives_pairs


def score_model(
    cfg: CfgNode, model: RelationModel, evaluators: Evaluators, cache: FeatureCache | None = None
) -> Scores:
    """Test set -> metric -> percent, in the model's own mode and on the main process.

    There it also sets the model's `calibration`, from the test sets that it has not learnt from.
    """
    scores, prepare = {}, cache.sample if cache else None
    all_calibrators: list[Calibrator] = []
    with inference_context(model), without_tf32():
        for name, by_mode in evaluators.items():
            dataset, calibrators = load_dataset(name), _calibrators(model, name)
            all_calibrators += calibrators.values()
            for mode in by_mode | calibrators:
                loader = build_test_loader(cfg, dataset, prepare, mode != "sgdet")
                both = [some[mode] for some in (by_mode, calibrators) if mode in some]
                inference_on_dataset(
                    _Unnamed(model).eval() if mode == "sgcls" else model, loader, both
                )
            if comm.is_main_process() and by_mode:
                scores[name] = next(iter(by_mode.values())).report["metrics"]
                _log_all_modes(name, by_mode)
    model.calibration = calibration_of(all_calibrators)
    return scores


def _calibrators(model: RelationModel, name: str) -> dict[str, Calibrator]:
    dataset, network = load_dataset(name), model.network
    if model.provenance.is_training_set(name, dataset):
        return {}
    can_run = {"sgdet": not network.needs_boxes, "predcls": network.takes_boxes}
    return {
        mode: Calibrator(dataset, model.vocabulary, boxes_are_given=mode == "predcls")
        for mode in filter(can_run.get, can_run)
    }


class _Unnamed(nn.Module):
    """The model, given boxes without their classes."""

    def __init__(self, model: RelationModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Sequence[Sample]) -> Any:
        return self.model([one | {"detections": one["detections"].unnamed()} for one in batch])


def _log_all_modes(name: str, by_mode: dict[str, RelationEvaluator]) -> None:
    table = {}
    for mode, evaluator in by_mode.items():
        table[mode if mode == evaluator.mode else "true boxes"] = evaluator.report["metrics"]
        if mode != evaluator.mode and has_mode(evaluator.protocol, mode):
            table[mode] = evaluator.metrics_in(mode)
    if len(table) > 1:
        logger.info(
            "%s under the %s protocol, by mode:\n%s", name, evaluator.protocol, modes_table(table)
        )
