"""Precision by threshold, and the kinds of false positive."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relation_det.metrics import analyze, match_triplets
from tests.metrics import plain_scorer
from tests.metrics.scenes import (
    FAR,
    HAT,
    HORSE,
    LEFT,
    NEAR,
    PERSON,
    RIDE,
    RIDER,
    RIGHT,
    TASKS,
    random_case,
    row,
    scene,
)


@pytest.mark.parametrize(("protocol", "mode"), TASKS)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), threshold=st.sampled_from([0, 0.25, 0.5]))
def test_agrees_with_plain_loops_under_every_protocol(protocol, mode, seed, threshold):
    truth, rows = random_case(seed, mode=mode)
    section = analyze(protocol, truth, rows, mode, threshold=threshold)["precision"]
    rows = rows if mode == "sgdet" else plain_scorer.on_given_boxes(truth, rows, mode)
    triplets, is_hit, truths = plain_scorer.judged(truth, rows)
    for point in section["by_threshold"] + section["per_predicate"]:
        name = point.get("predicate")

        def counts(triplet, name=name):
            return name in (None, f"verb {triplet.type[1]}")

        kept = [
            hit
            for triplet, hit in zip(triplets, is_hit, strict=True)
            if triplet.score >= point["threshold"] and counts(triplet)
        ]
        assert point["kept"] == len(kept)
        assert point["P"] * len(kept) == pytest.approx(100 * sum(kept))
        assert point["R"] == pytest.approx(100 * sum(kept) / sum(map(counts, truths)))


MISTAKES = [
    ("duplicate", row(*RIDER, score=0.8)),
    ("predicate", row(LEFT, PERSON, NEAR, HORSE, RIGHT, score=0.7)),
    ("association", row(RIGHT, HORSE, RIDE, PERSON, LEFT, score=0.6)),
    ("class", row(LEFT, PERSON, RIDE, HAT, RIGHT, score=0.5)),
    ("box", row(*RIDER[:4], FAR, score=0.4)),
    ("box", row(*RIDER, score=0.3, image=1)),
]


def test_each_false_positive_gets_its_kind():
    truth = scene([RIDER, RIDER], [])
    rows = [row(*RIDER, score=0.1), *(one for _, one in reversed(MISTAKES)), row(*RIDER)]
    report = analyze("vrd", truth, rows, threshold=0.3, explain=True)
    assert [one["kind"] for one in report["false_positives"]] == [kind for kind, _ in MISTAKES]
    assert report["false_positives"][4] == {
        **{"image_id": 0, "subject": "person", "predicate": "ride", "object": "horse"},
        **{"score": 0.4, "kind": "box", "subject_bbox": LEFT, "object_bbox": FAR},
    }
    box = report["precision"]["false_positives"]["box"]
    assert box == {"count": 2, "gain": pytest.approx(100 / 5 - 100 / 7)}


def test_the_command_gives_the_best_f1_with_intervals(command):
    truth = scene(*[[RIDER]] * 4)
    rows = [row(*RIDER, score=s, image=image) for image, s in enumerate([0.9, 0.7, 0.1])]
    rows += [row(*RIDER[:4], [60, 0, 9, 9], score=score) for score in (0.8, 0.4, 0.3, 0.2)]
    status, output, text = command(truth, rows, "--precision", "--json", "--bootstrap", 20)
    expected = {"P": 200 / 3, "R": 50, "F1": 400 / 7, "AP": 25 * (1 + 2 / 3 + 3 / 7)}
    assert {n: json.loads(output)[f"precision/{n}"] for n in expected} == pytest.approx(expected)
    assert status == 0
    assert "threshold of 0.7" in text and "lower bound" in text
    assert "precision" in text.partition("bootstrap intervals")[2]
    assert command(truth, [], "--precision", "--explain")[0] == 0
    assert command(truth, rows, "--threshold", "nan")[0] == 2


@pytest.mark.parametrize(
    ("right", "wrong", "shown"), [(0.84778, 0.5, 0.84), (0.84778, 0.8471, 0.8477), (0.3, 0.29, 0.3)]
)
def test_the_best_threshold_is_short_and_keeps_the_same_triplets(right, wrong, shown):
    rows = [row(*RIDER, score=right), row(*RIDER, score=wrong)]
    section = analyze("vrd", scene([RIDER]), rows, precision=True)["precision"]
    assert (section["threshold"], section["metrics"]["precision/F1"]) == (shown, 100)


def test_without_a_limit_every_triplet_counts():
    truth, rows = scene([RIDER]), [row(LEFT, HAT, NEAR, HAT, LEFT)] * 999 + [row(*RIDER, score=0.1)]
    assert match_triplets(truth, rows).curve().average_precision == 0
    matches = match_triplets(truth, rows, limit=None)
    assert matches.curve().average_precision == pytest.approx(1 / 1000)
    assert matches.curve(RIDE).average_precision == 1
