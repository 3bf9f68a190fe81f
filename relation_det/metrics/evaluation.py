"""The ways in from Python: all at once, or image by image."""

from typing import Any

import numpy as np

from relation_det.metrics.ground_truth import read_ground_truth, require_scorable
from relation_det.metrics.predictions import (
    Predictions,
    concatenate,
    read_predictions,
    require_pixel_boxes,
)
from relation_det.metrics.protocols import Outcome, find_protocol
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import source_name


def evaluate(protocol: str, ground_truth: Any, predictions: Any) -> dict[str, float]:
    """Metric name -> percent. The two inputs are paths of JSON files, or their loaded contents."""
    return metrics_of(score(protocol, ground_truth, predictions)[0])


def score(protocol: str, ground_truth: Any, predictions: Any) -> tuple[Outcome, Predictions]:
    rules = find_protocol(protocol)
    truth = read_ground_truth(ground_truth)
    require_scorable(truth)
    columns = read_predictions(predictions, truth, rules.directed)
    require_pixel_boxes(columns.pairs, truth, source_name(predictions, "predictions"))
    return rules.score(truth, columns), columns


def metrics_of(outcome: Outcome) -> dict[str, float]:
    return outcome.metrics(np.ones(len(outcome.truth.image_ids), int))


class Accumulator:
    """Collects predictions during a loop. It can be pickled, to be merged across processes."""

    def __init__(self, protocol: str, ground_truth: Any):
        self._rules = find_protocol(protocol)
        self._truth = read_ground_truth(ground_truth)
        require_scorable(self._truth)
        self.reset()

    def reset(self) -> None:
        self._parts = [read_predictions([], self._truth)]
        self._is_added = np.zeros(len(self._truth.image_ids), bool)

    def add(self, rows: Any) -> None:
        """Add all prediction rows of one or more images. Fields may be arrays or tensors."""
        part = read_predictions(rows, self._truth, self._rules.directed)
        images = part.pairs.image
        for image in images[self._is_added[images]][:1]:
            raise InputError(
                f"image {self._truth.image_ids[image]} was added before. Add each image's rows in "
                "one call, and call reset() between epochs."
            )
        self._is_added[images] = True
        self._parts.append(part)

    def merge(self, other: "Accumulator") -> None:
        """Add the other's images. One that both hold, as when a sampler pads, counts once."""
        ours, theirs = self._truth, other._truth
        if (
            self._rules != other._rules
            or (ours.categories, ours.predicates) != (theirs.categories, theirs.predicates)
            or not np.array_equal(ours.image_ids, theirs.image_ids)
        ):
            raise InputError("only accumulators of one protocol and ground truth can be merged.")
        added = concatenate(other._parts)
        new_rows = np.flatnonzero(~self._is_added[added.pairs.image])
        self._parts.append(added.take(new_rows, added.starts())[0])
        self._is_added |= other._is_added

    def compute(self) -> dict[str, float]:
        """What `evaluate` gives for the rows so far. Images never added count as missed."""
        columns = concatenate(self._parts)
        require_pixel_boxes(columns.pairs, self._truth, "predictions")
        return metrics_of(self._rules.score(self._truth, columns))
