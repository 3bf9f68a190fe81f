"""One image's prediction rows as arrays, which are scored without building the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array
from relation_det.metrics.ground_truth import GroundTruth
from relation_det.metrics.predictions import Pairs, Part, Predictions, unknown_id
from relation_det.metrics.schema import MAX_COORDINATE, MAX_SCORE
from relation_det.utils.errors import InputError
from relation_det.utils.tensors import to_numpy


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
        self.boxes = self._array("boxes", boxes, float, (None, 4))
        self.category_ids = self._array("category_ids", category_ids, int, (len(self.boxes),))
        self.scores = self._array("scores", scores, float, (len(self.boxes),))
        self.pairs = self._array("pairs", pairs, int, (None, 2))
        self.predicate_ids = self._array("predicate_ids", predicate_ids, int, (None,))
        shape = len(self.pairs), len(self.predicate_ids)
        self.predicate_scores = self._array("predicate_scores", predicate_scores, float, shape)

        box_format = "A box is [x, y, width, height], finite and with no negative size"
        probabilities = "Give finite probabilities, not logits"
        for name, values, lowest, highest, fix in (
            ("boxes", self.boxes, -MAX_COORDINATE, MAX_COORDINATE, box_format),
            ("boxes", self.boxes[:, 2:], 0, MAX_COORDINATE, box_format),
            ("scores", self.scores, 0, MAX_SCORE, probabilities),
            ("predicate_scores", self.predicate_scores, 0, MAX_SCORE, probabilities),
            ("pairs", self.pairs, 0, len(self.boxes) - 1, "Give positions in boxes, from 0"),
        ):
            if values.size and not lowest <= values.min() <= values.max() <= highest:
                at = tuple(np.argwhere(~((values >= lowest) & (values <= highest)))[0])
                raise InputError(f"{self._name}: {name}[{at[0]}] holds {values[at]:g}. {fix}.")

    def _array(self, name: str, given: Any, type: type, shape: tuple[int | None, ...]) -> Array:
        """A copy, so that the caller may reuse its buffer."""
        try:
            values = to_numpy(given)
            array: Array = values.astype(type, order="C")
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{self._name}: {name} is not an array of numbers.") from None
        if type is int and values.dtype.kind == "f" and (array != values).any():
            raise InputError(f"{self._name}: {name} holds fractions. Give whole numbers.")
        count = len(array) if array.ndim else 1
        wanted = tuple([count if size is None else size for size in shape])
        if array.shape != wanted:
            if array.size or 0 not in wanted:
                raise InputError(f"{self._name}: {name} has shape {array.shape}, not {wanted}.")
            array = array.reshape(wanted)
        return array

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

    def as_part(self, truth: GroundTruth) -> Part:
        def follow(ids: Array, field: str, table: str) -> Array:
            found = truth.id_index[table](ids)
            if found.min(initial=0) < 0:
                problem = unknown_id(field, ids.flat[found.argmin()], table, truth)
                raise InputError(f"{self._name}: {problem}")
            return found

        count, ends = len(self.pairs), self.pairs.T
        corners = self.boxes.copy()
        corners[:, 2] += corners[:, 0]
        corners[:, 3] += corners[:, 1]
        image = follow(np.array([self.image_id]), "image_id", "images").repeat(count)
        classes = follow(self.category_ids[ends], "category_id", "categories")
        lengths = np.full(count, len(self.predicate_ids))
        pairs = Pairs._make([image, *classes, *corners.take(ends, 0), *self.scores[ends], lengths])
        predicates = follow(self.predicate_ids, "predicate", "rel_categories").astype(np.int32)
        scores = self.predicate_scores.ravel()
        columns = Predictions(pairs, predicates[None].repeat(count, axis=0).ravel(), scores)
        if scores.min(initial=1) == 0:
            columns = columns.only((scores > 0).nonzero()[0], keep_rows=True)
        return Part(columns, self._name, 0)
