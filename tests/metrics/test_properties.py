"""What must hold on any input, checked on seeded random cases."""

import pickle
import random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relation_det.metrics import Accumulator, InputError, evaluate
from relation_det.metrics.arrays import best_first
from tests.metrics import plain_scorer
from tests.metrics.scenes import (
    HORSE,
    LEFT,
    PERSON,
    RIDE,
    RIGHT,
    TASKS,
    perfect_rows,
    random_case,
    scene,
)

every_protocol = pytest.mark.parametrize(("protocol", "mode"), TASKS)
seeds = st.integers(0, 2**32)


@every_protocol
@settings(max_examples=30)
@given(seed=seeds, ties=st.booleans(), batch_size=st.sampled_from([1, 200, 2**15]))
def test_agrees_with_plain_loops(protocol, mode, seed, ties, batch_size):
    truth, rows = random_case(seed, ties, mode)
    if seed % 2:  # Only rows of one image that stand together are thinned out.
        rows.sort(key=lambda row: row["image_id"])
    with (
        patch("relation_det.metrics.thinning.MANY_TRIPLETS", 0),
        patch("relation_det.metrics.batches.BATCH_SIZE", batch_size),
        patch("relation_det.metrics.row_chunks.CHUNK_BYTES", 50 * batch_size),
    ):
        result = evaluate(protocol, truth, rows, mode)
    assert result == pytest.approx(plain_scorer.score(protocol, mode, truth, rows), abs=1e-9)


@every_protocol
@settings(max_examples=15)
@given(seed=seeds)
def test_perfect_predictions_score_100_and_none_score_0(protocol, mode, seed):
    truth, _ = random_case(seed)
    # Apart and large: the HICO scorers cannot find both of two equal relations, and QPIC's grows
    # each box by a pixel.
    for at, box in enumerate(truth["annotations"]):
        box["bbox"] = [100 * at, 0, 50, 50]
    perfect = evaluate(protocol, truth, perfect_rows(truth), mode)
    labelled = len({relation["predicate_id"] for relation in truth["rel_annotations"]})
    most = 100 * labelled / len(truth["rel_categories"]) if protocol == "vg" else 100
    assert perfect == pytest.approx({name: most if "mR" in name else 100 for name in perfect})
    assert evaluate(protocol, truth, [], mode) == dict.fromkeys(perfect, 0)


@every_protocol
@settings(max_examples=15)
@given(seed=seeds)
def test_order_of_images_and_of_distinct_scores_does_not_matter(protocol, mode, seed):
    truth, rows = random_case(seed, ties=False, mode=mode)
    expected = evaluate(protocol, truth, rows, mode)
    for table in rows, truth["images"], truth["annotations"], truth["categories"]:
        random.Random(seed).shuffle(table)
    for row in rows:
        row["predicate_ids"].reverse()
        row["predicate_scores"].reverse()
    assert evaluate(protocol, truth, rows, mode) == pytest.approx(expected, abs=1e-9)


@every_protocol
@settings(max_examples=15)
@given(seed=seeds, ranks=st.integers(1, 4))
def test_split_across_ranks_does_not_matter(protocol, mode, seed, ranks):
    truth, rows = random_case(seed, ties=False, mode=mode)
    parts, rng = [Accumulator(protocol, truth, mode) for _ in range(ranks)], random.Random(seed)
    for image in truth["images"]:
        for part in rng.sample(parts, min(ranks, rng.choice([1, 1, 2]))):  # Samplers pad.
            part.add([row for row in rows if row["image_id"] == image["id"]])
    for part in parts[1:]:
        parts[0].merge(pickle.loads(pickle.dumps(part)))
    with patch("relation_det.metrics.accumulator._PARTS_AT_A_TIME", 2):
        assert parts[0].compute() == evaluate(protocol, truth, rows, mode)


def test_accumulator_takes_arrays_and_refuses_to_count_twice():
    truth = scene([(LEFT, PERSON, RIDE, HORSE, RIGHT)])
    rows = perfect_rows(truth)
    rows[0] |= {"image_id": np.int64(0), "predicate_scores": np.float32([0.5])}
    accumulator = Accumulator("vrd", truth)
    accumulator.add(rows)
    assert accumulator.compute()["rel/k1/R@10"] == 100
    with pytest.raises(InputError, match="image 0 was added before"):
        accumulator.add(rows)
    with pytest.raises(InputError, match="one protocol"):
        accumulator.merge(Accumulator("vrd-reldn", truth))
    accumulator.reset()
    assert accumulator.compute()["rel/k1/R@10"] == 0


close_scores = st.sampled_from([0.0, -0.0, 0.5, np.nextafter(0.5, 1), 5e-324]) | st.floats(0, 1e300)


@given(st.lists(st.tuples(close_scores, st.sampled_from([0, 1, 2**30]))))
def test_packed_sort_equals_lexsort(entries):
    scores = np.array([score for score, _ in entries], float)
    groups = np.array([group for _, group in entries], int)
    assert best_first(scores, groups).tolist() == np.lexsort((-scores, groups)).tolist()
