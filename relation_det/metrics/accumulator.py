"""Scoring image by image, during a loop."""

from collections import defaultdict
from functools import cached_property
from itertools import batched
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from relation_det.metrics.analysis import Details
from relation_det.metrics.evaluation import Task, metrics_of
from relation_det.metrics.ground_truth import require_scorable
from relation_det.metrics.predictions import Predictions, concatenate, require_pixel_boxes
from relation_det.metrics.recall import RecallProtocol
from relation_det.utils.errors import InputError

_PARTS_AT_A_TIME, _SAMPLED_PARTS = 100, 500


class Accumulator:
    """Collects predictions. It can be pickled, to be merged across processes.

    `details` are the options of `analyze`, for `report()`.
    """

    def __init__(self, protocol: str, ground_truth: Any, mode: str = "sgdet", **details: Any):
        self._details = Details(**details)
        self._task = Task(protocol, ground_truth, mode, self._details.keep)
        self._truth = self._task.truth
        require_scorable(self._truth)
        self.reset()

    def reset(self) -> None:
        self._parts = list(self._task.parts([]))
        self._is_added = np.zeros(len(self._truth.image_ids), bool)

    def add(self, rows: Any) -> None:
        """Add all prediction rows of one or more images: a list of rows, or of `ImageRows`."""
        parts = list(self._task.parts(rows))
        part = concatenate(parts) if len(parts) > 1 else parts[0]
        images = part.pairs.image
        if len(repeated := images[self._is_added[images]]):
            image = repeated[0]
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
            (self._task.rules, self._details.keep) != (other._task.rules, other._details.keep)
            or (ours.categories, ours.predicates) != (theirs.categories, theirs.predicates)
            or not np.array_equal(ours.image_ids, theirs.image_ids)
        ):
            raise InputError(
                "only accumulators of one protocol, mode, ground truth and options can be merged."
            )
        added = concatenate(other._parts)
        new_rows = np.flatnonzero(~self._is_added[added.pairs.image])
        self._parts.append(added.take(new_rows, added.starts())[0])
        self._is_added |= other._is_added

    def compute(self) -> dict[str, float]:
        """What `evaluate` gives for the rows so far. Images never added count as missed."""
        rules = self._task.rules
        if not isinstance(rules, RecallProtocol) or rules.gives_pairs:
            return metrics_of(self._task.score(self._predictions()))
        # A recall is settled image by image, which spares a copy of everything.
        parts = sorted(self._parts, key=lambda part: part.pairs.image[:1].tolist())
        sample = concatenate(parts[:: len(parts) // _SAMPLED_PARTS + 1])
        require_pixel_boxes(sample.pairs, self._truth, "predictions")
        groups = map(concatenate, batched(parts, _PARTS_AT_A_TIME))
        return metrics_of(rules.score_parts(self._truth, groups))

    def report(self) -> dict[str, Any]:
        """What `analyze` gives for the rows so far."""
        return self._details.report(self._task, self._predictions())

    def image_id(self, file_name: str) -> int:
        """The id of the picture whose path ends in `file_name`, such as "001YG.mp4/000089.png"."""
        steps = _steps(file_name)
        found = [id for id, path in self._paths.get(steps[-2:], ()) if path[-len(steps) :] == steps]
        if len(found) != 1:
            raise InputError(
                f"{self._truth.name}: {len(found)} images have a file_name that ends in "
                f"{file_name!r}. Give the end of one image's path."
            )
        return found[0]

    @cached_property
    def _paths(self) -> dict[tuple[str, ...], list[tuple[int, tuple[str, ...]]]]:
        """By their last step, and by their last two: frames of all videos have the same names."""
        paths = defaultdict(list)
        for id, name in zip(self._truth.image_ids.tolist(), self._truth.file_names, strict=True):
            steps = _steps(name)
            for ending in {steps[-1:], steps[-2:]}:
                paths[ending].append((id, steps))
        return paths

    def _predictions(self) -> Predictions:
        self._parts = [whole] = [concatenate(self._parts)]
        require_pixel_boxes(whole.pairs, self._truth, "predictions")
        return whole


def _steps(file_name: str) -> tuple[str, ...]:
    return PurePosixPath(str(file_name).replace("\\", "/")).parts
