"""COCO's box AP of the subjects and objects, apart from their relations."""

import contextlib
import io
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from relation_det.metrics.arrays import Array, best_first, first_of_each
from relation_det.metrics.ground_truth import Entities, GroundTruth
from relation_det.metrics.overlaps import iou
from relation_det.metrics.predictions import Pairs

# An entity appears once in each of its pairs, and COCO would count the copies as false.
SAME_ENTITY_IOU = 0.7
MAX_DETECTIONS = 100  # COCO's, for a class in an image


def box_ap(truth: GroundTruth, pairs: Pairs) -> dict[str, Any]:
    """AP, AP50 and AP75 in percent, overall and `per_class`, for classes that have a true box."""
    detections, scores = _distinct_entities(pairs, len(truth.categories))
    with contextlib.redirect_stdout(io.StringIO()):
        true = _as_coco(truth, truth.entities, np.ones(len(truth.entities.image)))
        coco = COCOeval(true, _as_coco(truth, detections, scores), "bbox")
        coco.params.catIds = present = np.unique(truth.entities.category).tolist()
        coco.params.areaRng, coco.params.areaRngLbl = [[0, np.inf]], ["all"]
        coco.params.maxDets = [MAX_DETECTIONS]
        coco.evaluate()
        coco.accumulate()
    by_threshold = 100 * coco.eval["precision"][..., 0, 0].mean(axis=1)  # (IoU 0.5...0.95, classes)
    values = {"AP": by_threshold.mean(axis=0), "AP50": by_threshold[0], "AP75": by_threshold[5]}
    per_class = [
        {"class": truth.categories[category].name} | {k: float(v[at]) for k, v in values.items()}
        for at, category in enumerate(present)
    ]
    return {name: float(value.mean()) for name, value in values.items()} | {"per_class": per_class}


def _distinct_entities(pairs: Pairs, classes: int) -> tuple[Entities, Array]:
    """Non-maximum suppression in each image and class, one round for all of them at a time."""
    image, category = np.tile(pairs.image, 2), np.concatenate([pairs.subject, pairs.object])
    box = np.concatenate([pairs.subject_box, pairs.object_box])
    score = np.concatenate([pairs.subject_score, pairs.object_score])
    group = np.unique(image * classes + category, return_inverse=True)[1]
    left = best_first(score, group)
    is_kept = np.zeros(len(left), bool)
    for _ in range(MAX_DETECTIONS):
        starts = first_of_each(group[left])
        is_kept[left[starts]] = True
        leader = np.repeat(left[starts], np.diff(starts, append=len(left)))
        left = left[(left != leader) & (iou(box[left], box[leader]) <= SAME_ENTITY_IOU)]
    return Entities(image[is_kept], category[is_kept], box[is_kept]), score[is_kept]


def _as_coco(truth: GroundTruth, entities: Entities, scores: Array) -> COCO:
    fields = zip(*(field.tolist() for field in (*entities, scores)), strict=True)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": at} for at in range(len(truth.image_ids))],
        "categories": [{"id": at} for at in range(len(truth.categories))],
        "annotations": [
            {
                "id": id,  # From 1: pycocotools reads a match with id 0 as no match.
                "image_id": image,
                "category_id": category,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
                "score": score,
            }
            for id, (image, category, (x1, y1, x2, y2), score) in enumerate(fields, 1)
        ],
    }
    coco.createIndex()
    return coco
