"""Scoring a model on a config's test sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.evaluation import inference_context, inference_on_dataset

from relation_det.data.catalog import load_dataset
from relation_det.data.loader import build_test_loader
from relation_det.data.mapper import Sample
from relation_det.engine.feature_cache import FeatureCache
from relation_det.evaluation import RelationEvaluator
from relation_det.modeling import RelationModel
from relation_det.modeling.hardware import without_tf32
from relation_det.runtimes.video_states import VideoStates
from relation_det.utils.files import user_path

Scores = dict[str, dict[str, float]]


class WithVideoState:
    """A model over frames that come one at a time and in order. Each video starts afresh."""

    def __init__(self, model: RelationModel) -> None:
        self.model = model
        self._video, self._states = None, VideoStates()

    def __call__(self, batch: Sequence[Sample]) -> list[dict[str, Any]]:
        [sample] = batch
        video, before = sample.get("video_id"), self._video
        self._video = video
        starts_clip = video is None or video != before
        results = self.model(self._states.attach([{**sample, "starts_clip": starts_clip}]))
        self._states.keep([0], [results[0].get("state")])
        return results


def build_evaluators(cfg: CfgNode, model: RelationModel) -> dict[str, RelationEvaluator]:
    """They write to OUTPUT_DIR/inference; to numbered folders in it, for several test sets."""
    names, folder = cfg.DATASETS.TEST, user_path(cfg.OUTPUT_DIR) / "inference"
    return {
        name: RelationEvaluator(
            name,
            folder / f"{number}_{Path(name).stem}" if len(names) > 1 else folder,
            cfg.MODEL.RELATION.PROTOCOL or None,
            model.vocabulary,
            on_training_set=model.provenance.is_training_set(name, load_dataset(name)),
            true_boxes=model.network.needs_boxes,
        )
        for number, name in enumerate(names, start=1)
    }


def score_model(
    cfg: CfgNode,
    model: RelationModel,
    evaluators: dict[str, RelationEvaluator],
    cache: FeatureCache | None = None,
) -> Scores:
    """Test set -> metric -> percent, on the main process."""
    scores, prepare = {}, cache.sample if cache else None
    with inference_context(model), without_tf32():
        for name, evaluator in evaluators.items():
            loader = build_test_loader(cfg, load_dataset(name), prepare, model.network.needs_boxes)
            for metrics in inference_on_dataset(WithVideoState(model), loader, evaluator).values():
                scores[name] = metrics
    return scores
