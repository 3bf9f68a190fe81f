"""The values that pass between a detector, a relation network and post-processing. NumPy only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from relation_det.utils.errors import InputError
from relation_det.utils.tensors import to_numpy

MAX_BOXES = 500  # in one picture; every two of them are compared
UNNAMED = -1
ROLES = "subject", "object"


@dataclass(frozen=True, eq=False)
class Detections:
    """The things in one picture."""

    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2 in pixels
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,): positions in `class_names`, or UNNAMED
    class_names: Sequence[str]
    track_ids: np.ndarray | None = None  # (N,): the same for one thing throughout a video
    # False for a model's own, among which are several guesses at one thing.
    are_distinct: bool = True

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def names(self) -> list[str | None]:
        return [None if at == UNNAMED else self.class_names[at] for at in self.labels.tolist()]

    @classmethod
    def of_annotations(
        cls, boxes: Sequence[dict[str, Any]], class_names: Sequence[str], source: str
    ) -> "Detections":
        """From a record's `annotations`. Track ids count only if every box has one."""
        tracks = [box.get("track_id") for box in boxes]
        return cls(
            np.array([box["bbox"] for box in boxes], float).reshape(-1, 4),
            np.array([box.get("score", 1) for box in boxes], float),
            np.array([box["category_id"] for box in boxes], int),
            class_names,
            None if None in tracks or not tracks else np.array(tracks, int),
        ).checked(source)

    def take(self, rows: np.ndarray) -> "Detections":
        tracks = None if self.track_ids is None else self.track_ids[rows]
        fields = self.boxes[rows], self.scores[rows], self.labels[rows]
        return Detections(*fields, self.class_names, tracks, self.are_distinct)

    def unnamed(self) -> "Detections":
        return replace(self, labels=np.full(len(self), UNNAMED))

    def checked(self, source: str) -> "Detections":
        """Itself, or an `InputError` that names `source`."""
        count, tracks = len(self), self.track_ids
        require_few_enough(count, source)
        for name, values in (
            ("classes", self.labels),
            ("scores", self.scores),
            ("track ids", tracks),
        ):
            if values is not None and values.shape != (count,):
                raise InputError(f"{source}: {count} boxes, but {values.size} {name}.")
        faults = {
            "is not finite": ~np.isfinite(self.boxes).all(axis=1),
            "has a score that is not from 0 to 1": ~((self.scores >= 0) & (self.scores <= 1)),
        }
        if tracks is not None:
            faults["shares its track id with another"] = (tracks[:, None] == tracks).sum(1) > 1
        for fault, applies in faults.items():
            if applies.any():
                raise InputError(f"{source}: box {applies.argmax()} (from 0) {fault}.")
        return self


@dataclass(frozen=True, eq=False)
class Relations:
    """Ordered pairs of detections. A triplet's score is the product of its three parts' scores."""

    detections: Detections
    pairs: np.ndarray  # (M, 2): the subject's and the object's position in `detections`
    predicate_scores: np.ndarray  # (M, predicates); 0 means "not predicted"
    image_size: tuple[int, int]  # height, width
    # A pair's class scores may only say what its boxes are, if they are anything. These say whether
    # they are: all that the model's detector found, and its score (N,) for each of `detections`.
    detected: Detections | None = None
    confidences: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.pairs)

    def pair_scores(self) -> np.ndarray:
        return self.detections.scores[self.pairs].prod(axis=1)

    @classmethod
    def from_instances(cls, instances: Any, class_names: Sequence[str]) -> "Relations":
        """From a Detectron2 model's "relations", whose every row has two boxes of its own."""

        def both(field: str) -> np.ndarray:
            return np.concatenate([to_numpy(instances.get(f"{r}_{field}")) for r in ROLES])

        detections = Detections(
            both("boxes"), both("scores"), both("classes"), class_names, are_distinct=False
        )
        pairs = np.arange(len(detections)).reshape(2, -1).T
        return cls(detections, pairs, to_numpy(instances.predicate_scores), instances.image_size)


def require_few_enough(count: int, source: str) -> None:
    if count > MAX_BOXES:
        raise InputError(
            f"{source}: {count:,} boxes in one picture, and the limit is {MAX_BOXES}. "
            "Keep the most confident ones."
        )


def require_mode(model: str, has_boxes: bool, takes_boxes: bool, needs_boxes: bool) -> None:
    if has_boxes and not takes_boxes:
        raise InputError(
            f"{model}: a one-stage model finds its own boxes, and cannot take yours. The "
            "starter can, as can a model trained by configs/finetune/given_boxes.yaml."
        )
    if needs_boxes and not has_boxes:
        raise InputError(f"{model}: has no detector of its own. Give it --boxes or --detector.")
