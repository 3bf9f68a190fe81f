"""Failure kinds, tables, intervals and box AP."""

import random
from statistics import mean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relation_det.metrics import analyze, evaluate
from relation_det.metrics.evaluation import Task
from relation_det.metrics.failures import find_failures
from tests.metrics import plain_scorer
from tests.metrics.scenes import (
    FAR,
    HAT,
    HORSE,
    LEFT,
    MIDDLE,
    NEAR,
    PERSON,
    RIDE,
    RIDER,
    RIGHT,
    TASKS,
    perfect_rows,
    random_case,
    row,
    scene,
)

CLUTTER = [row(FAR, HAT, NEAR, HAT, FAR, score=1)] * 50
SECOND_CHOICE = row(*RIDER) | {"predicate_ids": [NEAR, RIDE], "predicate_scores": [0.9, 0.8]}
CASES = [
    ("box", []),
    ("box", [row(LEFT, PERSON, RIDE, HORSE, [46, 0, 10, 10])]),
    ("class", [row(LEFT, PERSON, RIDE, HAT, RIGHT)]),
    ("association", [row(*RIDER[:4], FAR), row(MIDDLE, *RIDER[1:])]),
    ("association", [row(RIGHT, HORSE, RIDE, PERSON, LEFT)]),
    ("predicate", [row(LEFT, PERSON, NEAR, HORSE, RIGHT)]),
    ("predicate", [SECOND_CHOICE]),
    ("ranked_too_low", [*CLUTTER, row(*RIDER)]),
    (None, [*CLUTTER[1:], row(*RIDER)]),
]


def test_each_miss_gets_its_kind():
    truth = scene(*[[RIDER]] * len(CASES))
    rows = [r | {"image_id": image} for image, (_, own) in enumerate(CASES) for r in own]
    names = {"subject": "person", "predicate": "ride", "object": "horse"}
    assert find_failures("vrd", truth, rows) == [
        {"image_id": image, "relation_id": image, **names, "kind": kind}
        for image, (kind, _) in enumerate(CASES)
        if kind
    ]


@pytest.mark.parametrize("protocol", ["vrd", "ag", "vg"])
def test_the_gain_is_what_fixing_that_kind_really_adds(protocol):
    truth = scene([RIDER, (LEFT, PERSON, NEAR, HAT, MIDDLE)], [RIDER], [RIDER])
    fixed = perfect_rows(truth)
    rows = [row(LEFT, PERSON, NEAR, HORSE, RIGHT), *fixed[1:3]]
    summary = analyze(protocol, truth, rows, explain=True)["failure_summary"]
    after = evaluate(protocol, truth, fixed[:3])[summary["metric"]]
    assert summary["kinds"]["predicate"]["missed"] == 1
    assert summary["recall"] + summary["kinds"]["predicate"]["gain"] == pytest.approx(after)


@pytest.mark.parametrize(("protocol", "mode"), TASKS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_details_add_up_to_the_figures(protocol, mode, seed):
    truth, rows = random_case(seed, mode=mode)
    report = analyze(protocol, truth, rows, mode, explain=True)
    summary, metrics = report["failure_summary"], report["metrics"]
    kinds = summary["kinds"].values()
    assert summary["recall"] + sum(kind["gain"] for kind in kinds) == pytest.approx(100)
    assert sum(kind["missed"] for kind in kinds) == len(report["failures"])
    if "per_triplet" in report:
        setting = summary["metric"].removesuffix(" recall")
        by_class = mean(entry[f"{setting}/AP"] for entry in report["per_triplet"])
        assert by_class == pytest.approx(metrics[f"{setting}/full"])
    else:
        name = summary["metric"]
        assert summary["recall"] == pytest.approx(metrics[name])
        recalls = [entry[name] for entry in report["per_predicate"]]
        count = len(truth["rel_categories"] if protocol == "vg" else recalls)
        if (protocol, mode) != ("vrd", "predcls"):
            assert sum(recalls) / count == pytest.approx(metrics[name.replace("R@", "mR@")])


@pytest.mark.parametrize(("protocol", "mode"), TASKS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_a_resample_scores_as_a_dataset_with_copies_of_the_images(protocol, mode, seed):
    truth, rows = random_case(seed, ties=False, mode=mode)
    copies = [random.Random(seed + at).randint(at == 0, 3) for at in range(len(truth["images"]))]
    count = {image["id"]: copies[at] for at, image in enumerate(truth["images"])}

    def copied(records, image_field, *id_fields):
        return [
            record | {field: (record[field], copy) for field in (image_field, *id_fields)}
            for record in records
            for copy in range(count[record[image_field]])
        ]

    types = [
        dict(zip(("subject", "predicate", "object"), t, strict=True))
        for t in plain_scorer.scored_types(truth)
    ]
    resample = (
        {"triplet_categories": types}
        | truth
        | {
            "images": copied(truth["images"], "id"),
            "annotations": copied(truth["annotations"], "image_id", "id"),
            "rel_annotations": copied(
                truth["rel_annotations"], "image_id", "subject_id", "object_id"
            ),
        }
    )
    expected = plain_scorer.score(protocol, mode, resample, copied(rows, "image_id"))
    task = Task(protocol, truth, mode)
    assert task.score(task.read(rows)).metrics(np.array(copies)) == pytest.approx(expected)


def test_interval_of_a_coin_toss_and_of_a_paired_difference():
    truth = scene(*[[RIDER]] * 400)
    rows = perfect_rows(truth)
    report = analyze("vrd", truth, rows[:200], bootstrap=1000, baseline=rows[:184])
    for section, share in ("intervals", 0.5), ("difference", 0.04):
        margin = 196 * (share * (1 - share) / 400) ** 0.5
        expected = {"value": 100 * share, "low": 100 * share - margin, "high": 100 * share + margin}
        assert report[section]["rel/k1/R@50"] == pytest.approx(expected, abs=0.6)


def test_the_interval_of_small_classes_holds_the_figure(shared):
    folder = shared / "golden" / "hico"
    report = analyze(
        "hico", folder / "ground_truth.json", folder / "predictions.json", bootstrap=50
    )
    assert all(span["low"] < span["value"] < span["high"] for span in report["intervals"].values())


def test_box_ap_counts_an_entity_once_however_many_pairs_hold_it():
    truth = scene([RIDER], [RIDER])
    shifted = [42, 0, 10, 10]  # IoU 2/3: right at 4 of COCO's 10 thresholds
    rows = [row(*RIDER[:4], shifted, image=image) for image in (0, 0, 0, 1)]
    result = analyze("vrd", truth, rows, box_ap=True)["box_ap"]
    assert [result[name] for name in ("AP", "AP50", "AP75")] == pytest.approx([70, 100, 50])
    assert [entry["class"] for entry in result["per_class"]] == ["person", "horse"]
    assert analyze("vrd", truth, [], box_ap=True)["box_ap"]["AP"] == 0
