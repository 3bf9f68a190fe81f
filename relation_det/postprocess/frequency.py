"""What the training data says about the predicates between two classes."""

from typing import Any

import numpy as np

from relation_det.data.vocabulary import Vocabulary

# How many imagined relations, spread as the broader statistics are, each count starts with.
SMOOTHING = 3.0
LEAST_SHARE = 0.003  # a predicate with hardly any labels is not known well enough to favour more


def rarity_weights(vocabulary: Vocabulary, share: float) -> np.ndarray:
    """(predicates,). A hit adds 1 / (its predicate's share) to mean recall, so ranking by these
    seeks the best sum of recall and a little mean recall, and leaves common predicates alone."""
    _, predicates, _, counts = np.array(vocabulary.triplet_counts, int).reshape(-1, 4).T
    totals = np.bincount(predicates, counts, len(vocabulary.predicate_classes))
    return (1 + share / (totals / (totals.sum() or 1) + LEAST_SHARE)).astype(np.float32)


def _smoothed(counts: Any, broader: Any) -> Any:
    shares = counts + SMOOTHING * broader
    return shares / shares.sum(-1)[..., None]


class FrequencyPrior:
    """Scales down the predicates that are rare between two classes, never to zero.

    A pair's counts back off to its subject's and its object's, and those to the dataset's. So a
    triplet that training never showed stays possible, and likely if its parts go together.
    """

    def __init__(self, vocabulary: Vocabulary, strength: float) -> None:
        self.strength = strength
        things, width = len(vocabulary.thing_classes), len(vocabulary.predicate_classes)
        subjects, predicates, objects, counts = (
            np.array(vocabulary.triplet_counts, int).reshape(-1, 4).T
        )

        def table(rows: np.ndarray, height: int) -> np.ndarray:
            sums = np.zeros((height, width), np.float32)
            np.add.at(sums, (rows, predicates), counts)
            return sums

        pairs, rows = np.unique(subjects * things + objects, return_inverse=True)
        row_of_pair = np.full(things * things, len(pairs))  # the last row is all zeros
        row_of_pair[pairs] = np.arange(len(pairs))
        overall = table(np.zeros_like(subjects), 1)[0] + 1
        overall = overall / overall.sum()
        self._tables = (
            overall,
            _smoothed(table(subjects, things), overall),
            _smoothed(table(objects, things), overall),
            row_of_pair.reshape(things, things),
            table(rows, len(pairs) + 1),
        )

    def __call__(self, subjects: Any, objects: Any, xp: Any = np) -> Any:
        """Classes (M,) -> factors (M, predicates), of which the largest is 1."""
        overall, of_subject, of_object, row_of_pair, of_pair = map(xp.asarray, self._tables)
        apart = of_subject[subjects] * of_object[objects] / overall
        shares = _smoothed(
            of_pair[row_of_pair[subjects, objects]], apart / apart.sum(-1)[..., None]
        )
        return (shares / xp.amax(shares, -1)[..., None]) ** self.strength
