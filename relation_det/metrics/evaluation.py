"""From predictions in any form to a protocol's figures."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from relation_det.metrics.given_boxes import GivenBoxes
from relation_det.metrics.ground_truth import read_ground_truth, require_scorable
from relation_det.metrics.image_rows import ImageRows
from relation_det.metrics.predictions import (
    Part,
    Predictions,
    concatenate,
    json_parts,
    refuse_object_first,
    require_pixel_boxes,
)
from relation_det.metrics.protocols import Outcome, find_protocol, protocol_name
from relation_det.metrics.thinning import Keep, Thinning
from relation_det.utils.json_text import source_name


def evaluate(
    protocol: str, ground_truth: Any, predictions: Any, mode: str = "sgdet"
) -> dict[str, float]:
    """Metric name -> percent. The two inputs are paths of JSON files, or their loaded contents."""
    task = Task(protocol, ground_truth, mode)
    return metrics_of(task.score(task.read(predictions)))


def metrics_of(outcome: Any) -> dict[str, float]:
    return outcome.metrics(np.ones(len(outcome.truth.image_ids), int))


class Task:
    """A protocol in one mode, on one ground truth."""

    def __init__(self, protocol: str, ground_truth: Any, mode: str = "sgdet", keep: Keep = "best"):
        self.name, self.rules = protocol_name(protocol), find_protocol(protocol, mode)
        self.truth = read_ground_truth(ground_truth)
        self._given = None
        if self.rules.mode != "sgdet":
            self._given = GivenBoxes(self.truth, with_classes=self.rules.mode == "predcls")
        keep = "pairs" if self.rules.gives_pairs and keep == "best" else keep
        self._thinning = Thinning(self.truth, self.rules, keep)

    def read(self, predictions: Any) -> Predictions:
        require_scorable(self.truth)
        whole = concatenate(list(self.parts(predictions)))
        require_pixel_boxes(whole.pairs, self.truth, source_name(predictions, "predictions"))
        return whole

    def parts(self, predictions: Any) -> Iterator[Predictions]:
        """A few rows at a time: checked, on the given boxes, and thinned out."""
        for part in self._parts(predictions):
            if self.rules.directed:
                refuse_object_first(part, self.truth)
            yield self._thinning(part.predictions)

    def _parts(self, source: Any) -> Iterator[Part]:
        source = [source] if isinstance(source, ImageRows) else source
        if (
            isinstance(source, list | tuple)
            and source
            and all(isinstance(one, ImageRows) for one in source)
        ):
            for image in source:
                yield image.as_part(self.truth, self._given, self._thinning)
        else:
            for part in json_parts(source, self.truth):
                yield part._replace(predictions=self._given.snap(part)) if self._given else part

    def competing(self, predictions: Predictions) -> Predictions:
        """What the protocol ranks: in predicate detection, only the given pairs."""
        if self._given and self.rules.gives_pairs:
            return self._given.on_true_pairs(predictions)
        return predictions

    def score(self, predictions: Predictions) -> Outcome:
        return self.rules.score(self.truth, self.competing(predictions))
