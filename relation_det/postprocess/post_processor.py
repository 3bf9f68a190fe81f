"""From a network's candidates to ranked relations: classes, priors and pair soft-NMS."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from relation_det.data.vocabulary import Vocabulary
from relation_det.postprocess.duplicates import find_duplicates
from relation_det.postprocess.frequency import FrequencyPrior, rarity_weights
from relation_det.structures import UNNAMED, Detections, Relations

PAIR_NMS_IOU = 0.4


class Candidates(NamedTuple):
    """What a network gives for one picture: N boxes, each with its K best classes, and M pairs."""

    boxes: Any  # (N, 4): x1, y1, x2, y2, as fractions of the picture
    classes: Any  # (N, K)
    class_scores: Any  # (N, K)
    pairs: Any  # (M, 2): positions in `boxes`
    predicate_scores: Any  # (M, predicates)


class DetectorOutput(NamedTuple):
    """The E entities from which a two-stage model made its M pairs."""

    boxes: Any  # (E, 4), as in `Candidates`
    class_scores: Any  # (E, things); the rest of 1 is for "no object"
    pairs: Any  # (M, 2): positions in `boxes`


class PostProcessor:
    """
    Args:
        fixed_subject: the class of every subject, for a model that does not predict it.
        mask_invalid: keep only the triplet types that the vocabulary lists.
        frequency_strength: the exponent of the frequency prior.
        duplicate_factor: scales a pair that repeats a better one's triplet and boxes.
        rare_share: a predicate with this share of the training labels counts about double.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        fixed_subject: int | None = None,
        mask_invalid: bool = False,
        frequency_strength: float = 0.0,
        duplicate_factor: float = 1.0,
        rare_share: float = 0.0,
    ) -> None:
        # What an exported file stores, to make the same post-processor again.
        self.options = {k: v for k, v in locals().items() if k not in ("self", "vocabulary")}
        self.class_names, self.fixed_subject = vocabulary.thing_classes, fixed_subject
        self.duplicate_factor = duplicate_factor
        self.prior = FrequencyPrior(vocabulary, frequency_strength) if frequency_strength else None
        self.rarity = rarity_weights(vocabulary, rare_share) if rare_share else None
        self.valid = None
        if mask_invalid and vocabulary.listed_triplets:
            things = len(vocabulary.thing_classes)
            self.valid = np.zeros((things, things, len(vocabulary.predicate_classes)), bool)
            subjects, predicates, objects = np.array(vocabulary.listed_triplets).T
            self.valid[subjects, objects, predicates] = True

    def __call__(
        self,
        candidates: Candidates,
        image_size: tuple[int, int],
        given: Detections | None = None,
        detector: DetectorOutput | None = None,
    ) -> tuple[Relations, np.ndarray]:
        """The relations, best first, and the position among the candidates that each came from.

        `given` are the detections whose boxes the candidates have. Those with no name get one.
        """
        (boxes, classes, scores, pairs, predicates), origins = self.rank(candidates, given is None)
        if given is None:
            found = self._in_pixels(boxes, scores, classes, image_size)
        else:
            found = self._named(given, classes[: len(given)], scores[: len(given)])
        relations = Relations(found, pairs, predicates.astype(float), image_size)
        if given is None:
            return self._with_confidences(relations, origins, detector), origins
        order = np.argsort(-relations.pair_scores() * predicates.max(axis=1), kind="stable")
        return Relations(
            found, pairs[order], relations.predicate_scores[order], image_size
        ), origins[order]

    def rank(
        self, candidates: Candidates, suppress: bool = True, xp: Any = np
    ) -> tuple[Candidates, Any]:
        """With a box for each of its classes, and a pair for each combination of them.

        `xp` is NumPy, or torch while a model is exported, so that its file holds these steps.
        """
        count, ranks = candidates.classes.shape
        boxes = candidates.boxes[xp.arange(count * ranks) // ranks]
        classes, scores = candidates.classes.reshape(-1), candidates.class_scores.reshape(-1)
        each = ranks * (ranks if self.fixed_subject is None else 1)
        rows = xp.arange(len(candidates.pairs) * each)
        origins = rows // each
        subjects = candidates.pairs[origins, 0] * ranks + rows % each // ranks
        objects = candidates.pairs[origins, 1] * ranks + rows % ranks

        predicates = candidates.predicate_scores[origins]
        if self.valid is not None:
            predicates = predicates * xp.asarray(self.valid)[classes[subjects], classes[objects]]
        if self.prior is not None:
            predicates = predicates * self.prior(classes[subjects], classes[objects], xp)
        if self.rarity is not None:
            predicates = (predicates * xp.asarray(self.rarity)).clip(max=1)
        best = scores[subjects] * scores[objects] * xp.amax(predicates, -1)
        if suppress and self.duplicate_factor != 1:
            labels = classes[subjects], classes[objects], predicates.argmax(-1)
            ends = boxes[subjects], boxes[objects]
            is_duplicate = find_duplicates(best, labels, ends, PAIR_NMS_IOU, xp)
            best = xp.where(is_duplicate, best * self.duplicate_factor, best)
            predicates = xp.where(
                is_duplicate[:, None], predicates * self.duplicate_factor, predicates
            )
        order = np.argsort(-best, kind="stable") if xp is np else xp.argsort(-best)
        pairs = xp.stack([subjects[order], objects[order]], 1)
        return Candidates(boxes, classes, scores, pairs, predicates[order]), origins[order]

    def _in_pixels(
        self, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, size: tuple[int, int]
    ) -> Detections:
        pixels = (boxes * np.array(size[::-1] * 2, boxes.dtype)).astype(float)
        return Detections(pixels, scores.astype(float), classes, self.class_names, None, False)

    def _with_confidences(
        self, relations: Relations, origins: np.ndarray, detector: DetectorOutput | None
    ) -> Relations:
        found, pairs = relations.detections, relations.pairs
        confidences = np.zeros(len(found))
        if detector is not None:
            boxes, scores, sources = detector
            confidences[pairs] = scores[sources[origins], found.labels[pairs]]
            detected = self._in_pixels(boxes, scores.max(1), scores.argmax(1), relations.image_size)
        else:
            # A subject whose class is fixed has no score, and is as real as its query's object.
            scored = pairs if self.fixed_subject is None else pairs[:, [1, 1]]
            np.maximum.at(confidences, pairs, found.scores[scored])
            detected = replace(found, scores=confidences)
        return replace(relations, detected=detected, confidences=confidences)

    def _named(self, given: Detections, classes: np.ndarray, scores: np.ndarray) -> Detections:
        is_unnamed = given.labels == UNNAMED
        if not is_unnamed.any():
            return given
        own = () if is_unnamed.all() else given.class_names
        return replace(
            given,
            scores=np.where(is_unnamed, given.scores * scores, given.scores),
            labels=np.where(is_unnamed, len(own) + classes, given.labels),
            class_names=[*own, *self.class_names],
        )
