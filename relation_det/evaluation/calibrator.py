"""Measures a model's precision curves while it is scored."""

import logging
from collections.abc import Iterable
from typing import Any

import msgspec
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from relation_det.data.dataset import RelationDataset
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.precision import Tally, fit_curves, kind_of
from relation_det.postprocess.ranking import ranked_graph

logger = logging.getLogger(__name__)


class Calibrator(DatasetEvaluator):
    """For one pass over a dataset. It judges graphs, whose merged relations are what users get."""

    def __init__(self, dataset: RelationDataset, vocabulary: Any, boxes_are_given: bool) -> None:
        self._dataset, self._vocabulary, self.boxes_are_given = dataset, vocabulary, boxes_are_given
        self._records = {record["image_id"]: record for record in dataset.records}
        self.reset()

    def reset(self) -> None:
        self.tallies: dict[int, Tally] = {}

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for input, output in zip(inputs, outputs, strict=True):
            truth = SceneGraph.from_record(self._records[input["image_id"]], self._dataset)
            ranked = ranked_graph(output["indexed_relations"], self._vocabulary)
            self.tallies[input["image_id"]] = Tally.of(ranked, truth)

    def evaluate(self) -> dict[str, Any]:
        """Leaves all the images' tallies on the main process, and adds no metric."""
        parts = comm.gather(self.tallies, dst=0)
        self.tallies = {image: tally for part in parts for image, tally in part.items()}
        return {}


def calibration_of(calibrators: Iterable[Calibrator]) -> dict[str, Any]:
    """What a checkpoint stores. Several datasets are pooled."""
    tallies: dict[bool, list[Tally]] = {}
    for calibrator in calibrators:
        tallies.setdefault(calibrator.boxes_are_given, []).extend(calibrator.tallies.values())
    calibration = {}
    for given, some in tallies.items():
        if curves := fit_curves(some):
            calibration[kind_of(given)] = msgspec.to_builtins(curves)
            logger.info("%s", curves.describe(curves.best, given))
    return calibration
