"""The protocols as a Detectron2 evaluator."""

import logging
import os
from typing import Any

import msgspec
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from relation_det.data.catalog import load_dataset
from relation_det.data.writer import to_scene_graph
from relation_det.metrics.evaluation import evaluate
from relation_det.metrics.ground_truth import read_ground_truth, require_scorable
from relation_det.metrics.protocols import find_protocol
from relation_det.metrics.tables import metrics_table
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
            dataset's by name. Without it, they are matched by position.
        on_training_set: heads the table as training scores.
        true_boxes: says that the model is given the labelled boxes, with their own class names.
    """

    def __init__(
        self,
        dataset_name: str,
        output_dir: str | os.PathLike | None = None,
        protocol: str | None = None,
        vocabulary: Any = None,
        *,
        on_training_set: bool = False,
        true_boxes: bool = False,
    ):
        dataset = load_dataset(dataset_name)
        self._protocol = protocol or dataset.protocol
        find_protocol(self._protocol)
        self._truth = read_ground_truth(json_text(to_scene_graph(dataset), str(dataset_name)))
        require_scorable(self._truth)
        self._row_maker = RowMaker(vocabulary or dataset, dataset, str(dataset_name), true_boxes)
        self._class_names = (vocabulary or dataset).thing_classes
        for note in self._row_maker.notes:
            logger.warning("%s: %s", dataset_name, note)
        self._heading = f"{dataset_name} under the {self._protocol} protocol"
        self._heading += ", with true boxes and classes (PredCls)" * true_boxes
        if on_training_set:
            self._heading = (
                f"Training scores, on photos that the model learnt from. {self._heading}"
            )
        self._folder = None if output_dir is None else OutputFolder(output_dir, "OUTPUT_DIR")
        if self._folder:
            self._folder.require_free([PREDICTIONS])
        self.reset()

    def reset(self) -> None:
        self._encoded_rows: dict[int, bytes] = {}  # by image id; far smaller than the objects

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for input, output in zip(inputs, outputs, strict=True):
            relations = output.get("indexed_relations")
            if relations is None or not relations.detections.are_distinct:
                relations = Relations.from_instances(output["relations"], self._class_names)
            rows = self._row_maker.rows(relations, input["image_id"])
            self._encoded_rows[int(input["image_id"])] = msgspec.json.encode(rows)[1:-1]

    def evaluate(self) -> dict[str, dict[str, float]]:
        """{protocol: {metric: percent}} on the main process, {} on the others."""
        gathered = comm.gather(self._encoded_rows, dst=0)
        if not comm.is_main_process():
            return {}
        by_image = {image: rows for part in gathered for image, rows in part.items()}
        # Sorted, so that equal scores rank the same however the images were shared out.
        data = b"[%b]\n" % b",\n".join(rows for _, rows in sorted(by_image.items()) if rows)
        name = "the model's predictions"
        if self._folder:
            name = str(self._folder.path / PREDICTIONS)
            self._folder.write(PREDICTIONS, data)
        if (left_out := len(self._truth.image_ids) - len(by_image)) > 0:
            logger.warning("%d images were not processed; their relations are missed.", left_out)
        metrics = evaluate(self._protocol, self._truth, JsonText(name, data))
        logger.info("%s:\n%s", self._heading, metrics_table(metrics))
        return {self._protocol: metrics}
