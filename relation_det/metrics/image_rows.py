"""One image's prediction rows as arrays, which are scored without building the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array
from relation_det.metrics.given_boxes import GivenBoxes
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.predictions import Pairs, Part, Predictions, unknown_id
from relation_det.metrics.schema import MAX_COORDINATE, MAX_SCORE
from relation_det.metrics.thinning import Thinning
from relation_det.utils.errors import InputError
from relation_det.utils.tensors import to_numpy

_BOXES = "A box is [x, y, width, height], finite and with no negative size"
_SCORES = "Give finite probabilities, not logits"


class ImageRows:
    """N boxes, and M pairs of them with a score for each of P predicates.

    Each argument may be a list, an array or a tensor, and ids are the ground truth's. Iterating
    gives the rows of a predictions file.

    Args:
        boxes: (N, 4): x, y, width, height in pixels.
        category_ids, scores: (N,).
        pairs: (M, 2): the subject's and the object's position in `boxes`.
        predicate_ids: (P,).
        predicate_scores: (M, P); 0 means "not predicted".
    """

    def __init__(
        self,
        image_id: int,
        boxes: Any,
        category_ids: Any,
        scores: Any,
        pairs: Any,
        predicate_ids: Any,
        predicate_scores: Any,
    ):
        self._name = f"predictions of image {image_id}"
        self.image_id = int(self._array("image_id", image_id, int, ()))
        self.boxes = self._array("boxes", boxes, float, (-1, 4))
        self.category_ids = self._array("category_ids", category_ids, int, (len(self.boxes),))
        self.scores = self._array("scores", scores, float, (len(self.boxes),))
        self.pairs = self._array("pairs", pairs, int, (-1, 2))
        self.predicate_ids = self._array("predicate_ids", predicate_ids, int, (-1,))
        shape = len(self.pairs), len(self.predicate_ids)
        self.predicate_scores = self._array("predicate_scores", predicate_scores, float, shape)

        for name, values, lowest, highest, fix in (
            ("boxes", self.boxes, -MAX_COORDINATE, MAX_COORDINATE, _BOXES),
            ("boxes", self.boxes[:, 2:], 0, MAX_COORDINATE, _BOXES),
            ("scores", self.scores, 0, MAX_SCORE, _SCORES),
            ("predicate_scores", self.predicate_scores, 0, MAX_SCORE, _SCORES),
            ("pairs", self.pairs, 0, len(self.boxes) - 1, "Give positions in boxes, from 0"),
        ):
            for at in (values.argmin(), values.argmax()) if values.size else ():
                if not lowest <= (value := values.item(at)) <= highest:  # also true for NaN
                    row = np.unravel_index(at, values.shape)[0]
                    raise InputError(f"{self._name}: {name}[{row}] holds {value:g}. {fix}.")

    def _array(self, name: str, given: Any, type: type, shape: tuple[int, ...]) -> Array:
        """A copy, so that the caller may reuse its buffer. A first size of -1 is any."""
        try:
            values = to_numpy(given)
            array: Array = values.astype(type, "C")
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{self._name}: {name} is not an array of numbers.") from None
        if type is int and values.dtype.kind == "f" and (array != values).any():
            raise InputError(f"{self._name}: {name} holds fractions. Give whole numbers.")
        if shape and shape[0] < 0:
            shape = (len(array) if array.ndim else 1, *shape[1:])
        if array.shape == shape:
            return array
        if array.size or 0 not in shape:
            raise InputError(f"{self._name}: {name} has shape {array.shape}, not {shape}.")
        return array.reshape(shape)

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        fields = self.boxes.tolist(), self.category_ids.tolist(), self.scores.tolist()
        entities = [
            {"bbox": box, "category_id": category, "score": score}
            for box, category, score in zip(*fields, strict=True)
        ]
        for (subject, object), scores in zip(self.pairs, self.predicate_scores, strict=True):
            yield {
                "image_id": self.image_id,
                "subject": dict(entities[subject]),
                "object": dict(entities[object]),
                "predicate_ids": self.predicate_ids[scores > 0].tolist(),
                "predicate_scores": scores[scores > 0].tolist(),
            }

    def as_part(self, truth: GroundTruth, given: GivenBoxes | None, thinning: Thinning) -> Part:
        def follow(ids: Array, field: str, table: str) -> Array:
            found = truth.id_index[table](ids)
            if len(found) and found[at := found.argmin()] < 0:
                raise InputError(f"{self._name}: {unknown_id(field, ids[at], table, truth)}")
            return found

        image = follow(np.array([self.image_id]), "image_id", "images")
        classes = follow(self.category_ids, "category_id", "categories")
        predicates = follow(self.predicate_ids, "predicate", "rel_categories").astype(np.int32)
        ends, scores, corners = self.pairs.T, self.scores, self.boxes.copy()
        corners[:, 2:] += corners[:, :2]
        if given:
            corners = given.true_boxes(
                image.repeat(len(corners)),
                corners,
                classes,
                lambda at, problem: InputError(f"{self._name}: boxes[{at}] {problem}"),
            )
            scores = np.ones(len(scores)) if given.with_classes else scores
        subject_score, object_score = scores[ends[0]], scores[ends[1]]
        kept = thinning.of_table(subject_score * object_score, self.predicate_scores)
        row = kept // max(len(predicates), 1)
        pairs = Pairs(
            image.repeat(len(self)),
            classes[ends[0]],
            classes[ends[1]],
            corners.take(ends[0], axis=0),
            corners.take(ends[1], axis=0),
            subject_score,
            object_score,
            np.bincount(row, minlength=len(self)),
        )
        triplets = predicates[kept - row * len(predicates)], self.predicate_scores.take(kept)
        return Part(Predictions(pairs, *triplets), self._name, 0)
