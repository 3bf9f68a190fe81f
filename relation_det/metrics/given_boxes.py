"""PredCls and SGCls: the model was given the true boxes, and its rows repeat them."""

from collections.abc import Callable

import numpy as np

from relation_det.metrics.arrays import Array, Index, best_first, ranges
from relation_det.metrics.ground_truth import GroundTruth, Relations
from relation_det.metrics.matching import refuse_crowd
from relation_det.metrics.predictions import Pairs, Part, Predictions
from relation_det.metrics.selection import graph_constraint
from relation_det.utils.errors import InputError

TOLERANCE = 0.1  # pixels, in each of x, y, width and height
_DECIMALS = 7  # so that 10.1 is within 0.1 of 10, however it was added and subtracted
_REACH = TOLERANCE + 10.0**-_DECIMALS
_ROLES = "subject", "object"
_IMAGE_SPAN = 2.0**32  # more than any two coordinates are apart


class GivenBoxes:
    """The annotations, by image and left edge."""

    def __init__(self, truth: GroundTruth, with_classes: bool):
        self._truth, self.with_classes, entities = truth, with_classes, truth.entities
        places = entities.image * _IMAGE_SPAN + entities.box[:, 0]
        self._order = np.argsort(places)
        self._places = places[self._order]
        self._window = _REACH + 2 * np.spacing(len(truth.image_ids) * _IMAGE_SPAN)

    def snap(self, part: Part) -> Predictions:
        """Each row with its annotations' own boxes; under PredCls, also with scores of 1."""
        pairs = part.predictions.pairs
        boxes = self.true_boxes(
            pairs.image.repeat(2),
            np.hstack([pairs.subject_box, pairs.object_box]).reshape(-1, 4),
            np.column_stack([pairs.subject, pairs.object]).ravel(),
            lambda at, problem: part.fault(at // 2, f"its {_ROLES[at % 2]} {problem}"),
        )
        pairs = pairs._replace(subject_box=boxes[::2], object_box=boxes[1::2])
        if self.with_classes:
            ones = np.ones(len(pairs.image))
            pairs = pairs._replace(subject_score=ones, object_score=ones)
        return part.predictions._replace(pairs=pairs)

    def true_boxes(
        self, image: Array, box: Array, category: Array, fault: Callable[[int, str], InputError]
    ) -> Array:
        found = self._find(image, box, category if self.with_classes else None)
        if len(found) and found[at := int(found.argmin())] < 0:
            raise fault(at, self._why_not_found(image[at], box[at], category[at]))
        return self._truth.entities.box.take(found, axis=0)

    def on_true_pairs(self, predictions: Predictions) -> Predictions:
        """VRD's predicate detection: a pair with n relations gives its n best rows, each with its
        best predicate. Its best row is repeated to make up the number."""
        pairs, predicate, score = predictions
        row = np.repeat(np.arange(len(pairs.length)), pairs.length)
        best = np.flatnonzero(graph_constraint(row, predicate, score, self._truth.groups))
        offers = predictions.only(best)
        true_pairs, wanted = np.unique(self._pair_keys(self._truth.relations), return_counts=True)
        pair = Index(true_pairs)(self._pair_keys(offers.pairs))
        rows = np.flatnonzero(pair >= 0)
        rows = rows[best_first(offers.predicate_score[rows], pair[rows])]
        offered = np.bincount(pair[rows], minlength=len(wanted))
        place = ranges(np.zeros_like(offered), offered)
        lacking = np.maximum(wanted - offered, 0)[pair[rows]]
        copies = (place < wanted[pair[rows]]) + (place == 0) * lacking
        return offers.take(np.sort(np.repeat(rows, copies)), offers.starts())[0]

    def _pair_keys(self, pairs: Pairs | Relations) -> Array:
        subjects = self._find(pairs.image, pairs.subject_box, pairs.subject)
        objects = self._find(pairs.image, pairs.object_box, pairs.object)
        return subjects * len(self._order) + objects

    def _find(self, image: Array, box: Array, category: Array | None) -> Array:
        """The annotation that each box stands for: the nearest, then the earliest. -1 if none."""
        entities, place = self._truth.entities, image * _IMAGE_SPAN + box[:, 0]
        starts = self._places.searchsorted(place - self._window)
        counts = self._places.searchsorted(place + self._window, "right") - starts
        refuse_crowd(self._truth, counts, image)
        asked, offered = np.arange(len(counts)).repeat(counts), self._order[ranges(starts, counts)]
        gaps = (entities.box.take(offered, axis=0) - box.take(asked, axis=0)).T.copy()
        gaps[2:] -= gaps[:2]
        gap = np.maximum.reduce(np.abs(gaps))
        fits = gap < _REACH
        if category is not None:
            fits &= entities.category[offered] == category[asked]
        asked, offered = asked[fits], offered[fits]
        if np.count_nonzero(asked[1:] == asked[:-1]):
            order = np.lexsort((offered, gap[fits].round(_DECIMALS), asked))
            offered = offered[order[asked.searchsorted(asked)]]
        found = np.full(len(counts), -1)
        found[asked] = offered
        return found

    def _why_not_found(self, image: Array, box: Array, category: Array) -> str:
        truth, (x1, y1, x2, y2) = self._truth, box.tolist()
        shown = f"[{x1:g}, {y1:g}, {x2 - x1:g}, {y2 - y1:g}]"
        where = f"image {truth.image_ids[image]} of {truth.name}"
        [other] = self._find(image[None], box[None], None)
        if other < 0:
            return (
                f"{shown} is no box of {where}. In this mode, rows repeat the true "
                f"[x, y, width, height] within {TOLERANCE}; for detected boxes use sgdet."
            )
        given, true = (truth.categories[at] for at in (category, truth.entities.category[other]))
        return (
            f"{shown} has the class {given.name!r}, but {true.name!r} in {where}. Under predcls, "
            "rows repeat the true classes; for predicted classes use sgcls."
        )
