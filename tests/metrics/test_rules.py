"""Cases small enough to work out on paper."""

from pathlib import Path

import pytest

from relation_det.metrics import evaluate
from tests.metrics.scenes import FAR, HORSE, LEFT, NEAR, PERSON, RIDE, RIDER, RIGHT, row, scene

STORED = Path(__file__).parent / "stored"


# "ride" is found. The hat's box is four times too large. "feed" is its pair's second predicate,
# and ranks below a false "feed" in the other image.
@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("vrd", {"rel/k1/R@50": 100 / 3, "rel/k70/R@50": 200 / 3, "phr/k70/R@50": 100}),
        ("vrd-reldn", {"rel/k1/R@50": 100 / 3, "phr/k1/mR@50": 200 / 3}),
        ("hico", {"default/full": 50, "known/full": 50}),
        ("hico-qpic", {"default/full": 50}),
        ("ag", {"with/R@10": 25, "semi/R@10": 25, "no/R@10": 75, "no/mR@10": 200 / 3}),
        ("unrel", {"pair@0.3/full": 50, "subject@0.3/full": 250 / 3}),
    ],
)
def test_stored_predictions(protocol, expected):
    result = evaluate(protocol, STORED / "ground_truth.json", STORED / "predictions.json")
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert not any("seen" in name or "rare" in name for name in result)


def test_only_reldn_lets_one_prediction_hit_a_repeated_relation_twice():
    truth, rows = scene([RIDER, RIDER]), [row(*RIDER)]
    assert evaluate("vrd", truth, rows)["rel/k1/R@50"] == 50
    assert evaluate("vrd-reldn", truth, rows)["rel/k1/R@50"] == 100
    assert evaluate("unrel", truth, rows)["pair@0.5/full"] == 100


@pytest.mark.parametrize(("width", "recall"), [(5, 100), (4.999999, 0)])
def test_an_overlap_equal_to_the_threshold_counts(width, recall):
    rows = [row([0, 0, width, 10], *RIDER[1:])]
    assert evaluate("vrd", scene([RIDER]), rows)["rel/k1/R@50"] == recall


def test_a_recall_of_seven_tenths_reaches_matlabs_threshold_but_not_numpys():
    truth, rows = scene(*[[RIDER]] * 10), [row(*RIDER, image=image) for image in range(7)]
    assert evaluate("hico", truth, rows)["default/full"] == pytest.approx(100 * 8 / 11)
    assert evaluate("hico-qpic", truth, rows)["default/full"] == pytest.approx(100 * 7 / 11)


def test_the_earlier_row_wins_a_tie_across_images():
    truth = scene([RIDER], [(LEFT, PERSON, NEAR, HORSE, FAR)])
    truth["triplet_categories"] = [{"subject": PERSON, "predicate": RIDE, "object": HORSE}]
    right, wrong = row(*RIDER), row(*RIDER, image=1)
    assert evaluate("hico", truth, [right, wrong])["default/full"] == 100
    assert evaluate("hico", truth, [wrong, right])["default/full"] == 50


def test_a_class_without_ground_truth_is_left_out_and_so_is_its_subset():
    truth = scene([RIDER])
    truth["triplet_categories"] = [
        {"subject": PERSON, "predicate": RIDE, "object": HORSE},
        {"subject": PERSON, "predicate": NEAR, "object": HORSE, "rare": True},
    ]
    rows = [row(*RIDER), row(LEFT, PERSON, NEAR, HORSE, RIGHT)]
    assert evaluate("hico-qpic", truth, rows) == {"default/full": 100, "default/non_rare": 100}
