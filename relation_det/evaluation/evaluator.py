"""The protocols as a Detectron2 evaluator."""

import logging
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import ids_by_name
from relation_det.data.writer import to_scene_graph
from relation_det.evaluation.rows import prediction_rows
from relation_det.metrics.arrays import column
from relation_det.metrics.errors import InputError
from relation_det.metrics.files import JsonText, atomic_write, json_text
from relation_det.metrics.precision import PrecisionProtocol
from relation_det.metrics.protocols import find_protocol
from relation_det.metrics.scoring import evaluate
from relation_det.metrics.tables import metrics_table
from relation_det.metrics.truth import read_truth, require_relations

logger = logging.getLogger(__name__)


class RelationEvaluator(DatasetEvaluator):
    """Scores any model whose outputs hold "relations" (see `rows.prediction_rows`).

    Args:
        dataset_name: a registered name, or the path of an annotation file.
        output_dir: where to write `predictions.json`, which scores the same as `evaluate()`.
        protocol: by default, the dataset's.
        vocabulary: the model's `thing_classes` and `predicate_classes`, to match them to the
            dataset's by name. Without it, they are matched by position.
    """

    def __init__(
        self,
        dataset_name: str,
        output_dir: str | os.PathLike | None = None,
        protocol: str | None = None,
        vocabulary: Any = None,
    ):
        dataset = load_dataset(dataset_name)
        self._output_dir = output_dir
        self._protocol = protocol or dataset.protocol
        self._truth = truth = read_truth(json_text(to_scene_graph(dataset), str(dataset_name)))
        require_relations(truth)
        things, predicates = column(truth.categories, "id"), column(truth.predicates, "id")
        self._thing_ids, self._predicate_ids = things.tolist(), predicates.tolist()
        if vocabulary is not None:
            self._thing_ids = self._by_name(vocabulary.thing_classes, truth.categories)
            self._predicate_ids = self._by_name(vocabulary.predicate_classes, truth.predicates)
        group_of = {predicate.id: predicate.group for predicate in truth.predicates}
        self._groups = [group_of.get(id) for id in self._predicate_ids]
        self._scored: Any = ()
        if isinstance(find_protocol(self._protocol), PrecisionProtocol):
            subject, predicate, object = truth.types[:3]
            self._scored = np.stack([things[subject], predicates[predicate], things[object]], 1)
        self.reset()

    def _by_name(self, names: list[str], table: list[Any]) -> list[int | None]:
        ids = ids_by_name(names, [entry.name for entry in table], [entry.id for entry in table])
        matched = set(ids)
        missing = [entry.name for entry in table if entry.id not in matched]
        problem = (
            f"{self._truth.name}: the model does not know {len(missing)} of {len(table)} classes"
        )
        if len(missing) == len(table):
            raise InputError(f"{problem}, such as {missing[0]!r}. Was it trained on other data?")
        if missing:
            logger.warning("%s, which count as missed: %s", problem, ", ".join(missing[:10]))
        return ids

    def reset(self) -> None:
        self._encoded_rows: dict[int, bytes] = {}  # by image id; far smaller than the objects

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for input, output in zip(inputs, outputs, strict=True):
            rows = prediction_rows(
                output["relations"],
                input["image_id"],
                self._thing_ids,
                self._predicate_ids,
                self._groups,
                self._scored,
            )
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
        if self._output_dir is not None:
            name = str(Path(self._output_dir) / "predictions.json")
            with atomic_write(name) as file:
                file.write(data)
        if (left_out := len(self._truth.image_ids) - len(by_image)) > 0:
            logger.warning("%d images were not processed; their relations are missed.", left_out)
        metrics = evaluate(self._protocol, self._truth, JsonText(name, data))
        table = metrics_table(metrics)
        logger.info("%s under the %s protocol:\n%s", self._truth.name, self._protocol, table)
        return {self._protocol: metrics}
