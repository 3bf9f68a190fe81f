"""The protocols as a Detectron2 evaluator."""

import logging
import os
from typing import Any

import msgspec
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from relation_det.data.catalog import load_dataset
from relation_det.data.writer import to_scene_graph
from relation_det.metrics.analysis import Details
from relation_det.metrics.evaluation import Task, evaluate
from relation_det.metrics.ground_truth import require_scorable
from relation_det.metrics.tables import report_text
from relation_det.postprocess.row_maker import RowMaker
from relation_det.structures import Relations
from relation_det.utils.json_text import JsonText, json_text
from relation_det.utils.output_folder import OutputFolder

logger = logging.getLogger(__name__)
PREDICTIONS = "predictions.json"


class RelationEvaluator(DatasetEvaluator):
    """Scores any model whose outputs hold "relations" (see docs/evaluation.md).

    Args:
        dataset_name: a registered name, or the path of an annotation file.
        output_dir: where to write `predictions.json`, which scores the same as `evaluate()`.
        protocol: by default, the dataset's.
        vocabulary: the model's `thing_classes` and `predicate_classes`, to match them to the
            dataset's by name. By default, the outputs' "vocabulary"; failing that, by position.
        mode: "sgdet", or "sgcls" or "predcls" for a model that is given the true boxes.
        on_training_set: heads the table as training scores.
        quiet: logs no table.
        details: the options of `metrics.analyze`. `precision` is on for all but the benchmarks.

    After `evaluate()`, the main process has `report`, as `metrics.analyze` gives it.
    """

    def __init__(
        self,
        dataset_name: str,
        output_dir: str | os.PathLike | None = None,
        protocol: str | None = None,
        vocabulary: Any = None,
        *,
        mode: str = "sgdet",
        on_training_set: bool = False,
        quiet: bool = False,
        **details: Any,
    ):
        self._name, self._dataset = str(dataset_name), load_dataset(dataset_name)
        self._details = Details(**{"precision": not self._dataset.is_benchmark} | details)
        self.protocol = protocol or self._dataset.protocol
        truth = json_text(to_scene_graph(self._dataset), self._name)
        self._task = Task(self.protocol, truth, mode, self._details.keep)
        require_scorable(self._task.truth)
        self.mode, self._vocabulary = self._task.rules.mode, vocabulary
        self._on_training_set, self._quiet = on_training_set, quiet
        self._folder = None if output_dir is None else OutputFolder(output_dir, "OUTPUT_DIR")
        if self._folder:
            self._folder.require_free([PREDICTIONS])
        self.reset()

    def reset(self) -> None:
        self._encoded_rows: dict[int, bytes] = {}  # by image id; far smaller than the objects
        self._row_maker: RowMaker | None = None
        self._true_boxes = False
        self._predictions = JsonText("the model's predictions", b"[]")
        self.report: dict[str, Any] = {}

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for input, output in zip(inputs, outputs, strict=True):
            row_maker = self._row_maker = self._row_maker or self._first_picture(input, output)
            relations = output.get("indexed_relations")
            if relations is None or not relations.detections.are_distinct:
                names = row_maker.vocabulary.thing_classes
                relations = Relations.from_instances(output["relations"], names)
            rows = row_maker.rows(relations, input["image_id"], given=self.mode != "sgdet")
            self._encoded_rows[int(input["image_id"])] = msgspec.json.encode(rows)[1:-1]

    def _first_picture(self, input: dict[str, Any], output: dict[str, Any]) -> RowMaker:
        self._true_boxes = input.get("detections") is not None and self.mode != "sgcls"
        vocabulary = self._vocabulary or output.get("vocabulary") or self._dataset
        row_maker = RowMaker(vocabulary, self._dataset, self._name, self._true_boxes)
        for note in row_maker.notes:
            logger.warning("%s: %s", self._name, note)
        return row_maker

    def evaluate(self) -> dict[str, dict[str, float]]:
        """{protocol: {metric: percent}} on the main process, {} on the others."""
        gathered = comm.gather(self._encoded_rows, dst=0)
        if not comm.is_main_process():
            return {}
        by_image = {image: rows for part in gathered for image, rows in part.items()}
        # Sorted, so that equal scores rank the same however the images were shared out.
        data = b"[%b]\n" % b",\n".join(rows for _, rows in sorted(by_image.items()) if rows)
        name = self._predictions.name
        if self._folder:
            name = str(self._folder.path / PREDICTIONS)
            self._folder.write(PREDICTIONS, data)
        if (left_out := len(self._task.truth.image_ids) - len(by_image)) > 0:
            logger.warning("%d images were not processed; their relations are missed.", left_out)
        self._predictions = JsonText(name, data)
        self.report = self._details.report(self._task, self._task.read(self._predictions))
        if not self._quiet:
            logger.info("%s", report_text(self.report, self._heading()))
        return {self.protocol: self.report["metrics"]}

    def metrics_in(self, mode: str) -> dict[str, float]:
        """After `evaluate()`, on the main process: the figures by another mode's rules."""
        return evaluate(self.protocol, self._task.truth, self._predictions, mode)

    def _heading(self) -> str:
        heading = f"{self._name} under the {self.protocol} protocol"
        if self.mode != "sgdet":
            heading += f" ({self.mode})"
        elif self._true_boxes:
            heading += ", with true boxes and classes"
        if self._on_training_set:
            return f"Training scores, on photos that the model learnt from. {heading}:"
        return f"{heading}:"
