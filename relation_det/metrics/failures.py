"""Why each missed relation was missed: PST's four kinds of failure, or a rank that is too low."""

from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array, find_runs, ranges
from relation_det.metrics.batches import Batch, batches
from relation_det.metrics.evaluation import Task
from relation_det.metrics.matching import SameClasses, overlapping, refuse_crowd
from relation_det.metrics.overlaps import iou
from relation_det.metrics.predictions import Predictions, concatenate
from relation_det.metrics.protocols import Outcome
from relation_det.metrics.selection import ranked

KINDS = {
    "box": "no box fits the subject or the object, or one pair covers several relations",
    "class": "both have a box that fits, but one has the wrong class",
    "association": "both are detected, but never as this pair",
    "predicate": "the pair is right, but not its predicate",
    "ranked_too_low": "the triplet is right, but ranks below the cutoff",
}
BOX, CLASS, ASSOCIATION, PREDICATE, RANKED_TOO_LOW = range(len(KINDS))
NOT_MISSED = -1
# What the model is given cannot be wrong. If it is in no row, the pair was left out.
_GIVEN = {"sgdet": [], "sgcls": [BOX], "predcls": [BOX, CLASS]}


def find_failures(
    protocol: str, ground_truth: Any, predictions: Any, mode: str = "sgdet"
) -> list[dict[str, Any]]:
    """Each missed relation's `image_id`, `relation_id`, three class names and `kind`.

    For as little as one image, which is too little to judge the boxes' convention by.
    """
    task = Task(protocol, ground_truth, mode, keep="pairs")
    columns = concatenate(list(task.parts(predictions)))
    if not len(task.truth.relations.id):
        return []
    outcome = task.score(columns)
    return list_failures(outcome, failure_kinds(outcome, task.competing(columns)))


def list_failures(outcome: Outcome, kinds: Array) -> list[dict[str, Any]]:
    truth, names = outcome.truth, list(KINDS)
    relations = truth.relations
    table = np.column_stack(
        [truth.image_ids[relations.image], relations.id, kinds, *relations[2:5]]
    )
    return [
        {"image_id": image, "relation_id": id, **truth.names(*classes), "kind": names[kind]}
        for image, id, kind, *classes in table[kinds != NOT_MISSED].tolist()
    ]


def summarize_failures(outcome: Outcome, kinds: Array) -> dict[str, Any]:
    """The recall, and the points that fixing each kind would add. Together they make 100."""
    shares = outcome.shares()
    shares = 100 * shares / shares.sum()
    return {
        "metric": outcome.explained,
        "recall": float(shares[outcome.is_found].sum()),
        "kinds": {
            name: {"missed": int((kinds == kind).sum()), "gain": float(shares[kinds == kind].sum())}
            for kind, name in enumerate(KINDS)
        },
    }


def failure_kinds(outcome: Outcome, predictions: Predictions) -> Array:
    """For each relation, its position in `KINDS`, or `NOT_MISSED`."""
    is_missed = ~outcome.is_found & (outcome.shares() > 0)
    kinds = np.full(len(is_missed), NOT_MISSED)
    for batch in batches(outcome.truth, predictions):
        missed = np.flatnonzero(is_missed[batch.first_relation :][: len(batch.relations.id)])
        kind = np.zeros(len(batch.relations.id), int)
        kind[missed] = _by_entities(batch, missed, outcome.criterion.threshold)
        kind[np.isin(kind, _GIVEN[outcome.protocol.mode])] = ASSOCIATION
        is_candidate, limit = outcome.candidates(batch)
        triplets, rank = ranked(batch.order, is_candidate, batch.image, None)
        edges, _ = overlapping(batch, triplets, SameClasses(batch)(triplets), outcome.criterion)
        # A right triplet within the cutoff can only have been spent on a neighbouring relation.
        kind[edges.relation] = BOX
        if limit is not None:
            kind[edges.relation[rank[edges.candidate] >= limit]] = RANKED_TOO_LOW
        kinds[batch.first_relation + missed] = kind[missed]
    return kinds


def _by_entities(batch: Batch, missed: Array, threshold: float) -> Array:
    """The kind that each missed relation has by the predicted boxes and classes of its image."""
    relations, pairs = batch.relations, batch.pairs
    starts, counts = find_runs(relations.image[missed], pairs.image)
    refuse_crowd(batch.truth, counts, relations.image[missed])
    owner, row = np.repeat(np.arange(len(missed)), counts), ranges(starts, counts)

    def in_any_row(holds: Array) -> Array:
        return np.bincount(owner[holds], minlength=len(missed)) > 0

    has_boxes, has_classes = np.ones((2, len(missed)), bool)
    is_the_pair = np.ones(len(row), bool)
    roles = "subject", "object"
    for role in roles:
        true_box = getattr(relations, f"{role}_box").take(missed[owner], axis=0)
        true_class = getattr(relations, role)[missed[owner]]
        fits, is_right = {}, {}
        for given in roles:
            box = getattr(pairs, f"{given}_box").take(row, axis=0)
            fits[given] = iou(box, true_box) >= threshold
            is_right[given] = fits[given] & (getattr(pairs, given)[row] == true_class)
        has_boxes &= in_any_row(fits["subject"] | fits["object"])
        has_classes &= in_any_row(is_right["subject"] | is_right["object"])
        is_the_pair &= is_right[role]
    return np.select(
        [in_any_row(is_the_pair), has_classes, has_boxes], [PREDICATE, ASSOCIATION, CLASS], BOX
    )
