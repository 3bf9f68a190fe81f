"""Precision against scikit-learn, and its plot. Both need more than scoring does."""

import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve

from relation_det.cli.main import main
from relation_det.metrics import analyze, match_triplets
from tests.metrics import plain_scorer
from tests.metrics.scenes import RIDE, RIDER, random_case, row, scene


@pytest.mark.parametrize("ties", [True, False])
@pytest.mark.parametrize("seed", [4, 5, 23, 28])
def test_agrees_with_scikit_learn_on_the_same_matches(seed, ties):
    truth, rows = random_case(seed, ties)
    triplets, hits, truths = plain_scorer.judged(truth, rows)
    matches = match_triplets(truth, rows)
    report = analyze("vrd", truth, rows, precision=True)["precision"]
    entries = {entry["predicate"]: entry for entry in report["per_predicate"]}
    entries[None] = {name.split("/")[1]: value for name, value in report["metrics"].items()}
    assert any(hits)
    for place, predicate in [(None, {}), *enumerate(truth["rel_categories"])]:
        own = [at for at, t in enumerate(triplets) if predicate.get("id") in (None, t.type[1])]
        is_hit, score = np.array(hits)[own], np.array([t.score for t in triplets])[own]
        if not is_hit.any():
            continue
        # Its recall is of the relations that were hit, so it must be told of the others.
        missed = sum(predicate.get("id") in (None, t.type[1]) for t in truths) - is_hit.sum()
        reached = is_hit.sum() / (is_hit.sum() + missed)
        precision, recall, threshold = precision_recall_curve(is_hit, score)
        curve, entry = matches.curve(place), entries[predicate.get("name")]
        assert curve.threshold[::-1] == pytest.approx(threshold)
        assert curve.precision[::-1] == pytest.approx(precision[:-1])
        assert curve.recall[::-1] == pytest.approx(reached * recall[:-1])
        assert entry["AP"] == pytest.approx(100 * reached * average_precision_score(is_hit, score))
        is_kept = np.r_[score >= report["threshold"], [False] * missed].astype(bool)
        is_true = np.r_[is_hit, [True] * missed].astype(bool)
        assert entry["F1"] == pytest.approx(100 * f1_score(is_true, is_kept))


@pytest.mark.parametrize("rows", [[], [row(*RIDER)]])
def test_the_plot_shows_names_as_text(tmp_path, monkeypatch, rows):
    truth = scene([RIDER])
    truth["rel_categories"][RIDE]["name"] = r"_costs $\no{ or $2"
    monkeypatch.chdir(tmp_path)
    for name, content in ("truth.json", truth), ("rows.json", rows):
        (tmp_path / name).write_text(json.dumps(content))
    command = "evaluate --protocol vrd --ground-truth truth.json --predictions rows.json"
    assert main([*command.split(), "--plot", "plot.svg"]) == 0
    assert rf"_costs $\no{{ or $2: {100 * len(rows)}.0" in (tmp_path / "plot.svg").read_text()
