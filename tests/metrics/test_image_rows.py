"""Predictions as arrays."""

import pickle

import numpy as np
import pytest

from relation_det.metrics import Accumulator, ImageRows, InputError, analyze, evaluate
from tests.metrics import plain_scorer
from tests.metrics.scenes import HORSE, LEFT, PERSON, RIDER, RIGHT, TASKS, random_case, scene


def dense_case(seed):
    """Each image's true boxes, and 30 pairs of them with a score for each of 75 predicates."""
    truth, random = random_case(seed)[0], np.random.default_rng(seed)
    ids = [predicate["id"] for predicate in truth["rel_categories"]]
    assert len(ids) == 75
    images = []
    for image in truth["images"]:
        own = [box for box in truth["annotations"] if box["image_id"] == image["id"]]
        pairs = random.integers(max(len(own), 1), size=(30 * bool(own), 2))
        scores = random.random((len(pairs), 75)).round(2) * random.random((len(pairs), 1))
        scores[:, :3] *= 2
        boxes, classes = ([box[key] for box in own] for key in ("bbox", "category_id"))
        entities = boxes, classes, random.random(len(own))
        images.append(ImageRows(image["id"], *entities, pairs, ids, np.float32(scores)))
    return truth, images


@pytest.mark.parametrize(("protocol", "mode"), TASKS)
def test_arrays_score_as_their_rows_do(protocol, mode):
    truth, images = dense_case(14)
    rows = [row for image in images for row in image]
    details = {"explain": True, "precision": True, "bootstrap": 20}
    lean, full = Accumulator(protocol, truth, mode), Accumulator(protocol, truth, mode, **details)
    for image in images:
        lean.add(image)
        full.add(image)
    assert lean.compute() == evaluate(protocol, truth, images, mode)
    assert lean.compute() == pytest.approx(plain_scorer.score(protocol, mode, truth, rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("relation_det.metrics.thinning.MANY_TRIPLETS", 10**9)
        assert full.report() == analyze(protocol, truth, rows, mode, **details)


def test_a_dense_output_is_not_held():
    accumulator = Accumulator("vg", scene([RIDER]))
    scores = np.random.default_rng(0).random((100_000, 3))
    accumulator.add(rider(pairs=[[0, 1]] * len(scores), predicate_scores=scores))
    assert len(pickle.dumps(accumulator)) < 50_000


def rider(**changes):
    fields = {"image_id": 0, "boxes": [LEFT, RIGHT], "category_ids": [PERSON, HORSE]}
    fields |= {"scores": [1, 1], "pairs": [[0, 1]], "predicate_ids": [0, 1, 2]}
    return ImageRows(**fields | {"predicate_scores": [[0.9, 0.1, 0]]} | changes)


def test_the_callers_buffers_may_be_reused():
    accumulator, scores = Accumulator("vg", scene([RIDER])), np.array([[0.9, 0.1, 0.1]])
    accumulator.add(rider(predicate_scores=scores, category_ids=np.float32([PERSON, HORSE])))
    scores[0, 1] = 1
    assert accumulator.compute()["with/R@20"] == 100


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image_id": 4}, "image_id 4 is not an id"),
        ({"image_id": "a.jpg"}, "image_id is not"),
        ({"boxes": [LEFT, [0, 0, -1, 5]]}, r"boxes\[1\] holds -1.*negative size"),
        ({"boxes": [LEFT, [0, 0, 5]]}, "boxes is not an array"),
        ({"boxes": LEFT}, "boxes has shape"),
        ({"category_ids": [0, 7]}, "category_id 7"),
        ({"category_ids": [0, 0.5]}, "fractions"),
        ({"scores": [1, np.nan]}, r"scores\[1\] holds nan"),
        ({"pairs": [[0, -1]]}, r"pairs\[0\] holds -1"),
        ({"pairs": [[0, 2]]}, r"pairs\[0\] holds 2"),
        ({"predicate_ids": [1, 2, 3]}, "predicate 3"),
        ({"predicate_scores": [[0.1] * 4]}, r"shape \(1, 4\), not \(1, 3\)"),
        ({"predicate_scores": [[2, -3, 1]]}, "logits"),
    ],
)
def test_bad_arrays_are_refused_when_they_are_added(changes, cause):
    with pytest.raises(InputError, match=f"predictions of image .*{cause}"):
        Accumulator("vg", scene([RIDER])).add(rider(**changes))


def test_an_image_is_found_by_the_end_of_its_path():
    truth = scene([RIDER], [], [])
    for image, name in zip(truth["images"], ["f/a/1.png", "f\\b\\1.png", "11.png"], strict=True):
        image["file_name"] = name
    accumulator = Accumulator("ag", truth)
    assert list(map(accumulator.image_id, ["f/a/1.png", "b/1.png", "11.png"])) == [0, 1, 2]
    for name, count in ("1.png", 2), ("g/a/1.png", 0):
        with pytest.raises(InputError, match=f"{count} images"):
            accumulator.image_id(name)
