import numpy as np
import pytest

from relation_det import InputError, Predictor
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.data.writer import to_scene_graph
from relation_det.metrics import match_triplets
from relation_det.modeling import load_model
from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.postprocess.precision import Tally, fit_curves
from relation_det.postprocess.truth import match_relations
from tests.inference.scenes import calibration, save
from tests.tiny import REDUCED

# How likely a relation of each predicate is to be right, by its score.
CHANCES = {"sure": np.sqrt, "boastful": lambda score: score**2 * 0.8, "rare": np.positive}


def tallies(count, seed):
    random = np.random.default_rng(seed)
    for _ in range(count):
        predicates = random.choice(list(CHANCES), 12, p=[0.5, 0.49, 0.01]).tolist()
        scores = random.random(12) ** 3
        hits = [random.random() < CHANCES[p](s) for p, s in zip(predicates, scores, strict=True)]
        yield Tally(predicates, scores.tolist(), hits, np.array(predicates)[hits].tolist())


@pytest.fixture(scope="module")
def curves():
    return fit_curves(list(tallies(600, seed=0)))


@pytest.mark.parametrize("asked", [0.4, 0.5, 0.6])
def test_each_predicate_gets_the_precision_asked_on_new_images(curves, asked):
    new = [row for tally in tallies(2000, seed=1) for row in zip(*tally[:3], strict=True)]
    kept = [(name, hit) for name, score, hit in new if curves.precision(name, score) >= asked]
    assert set(curves.by_predicate) == {"sure", "boastful"}
    for predicate in curves.by_predicate:
        precision = np.mean([hit for name, hit in kept if name == predicate])
        assert asked - 0.04 < precision < asked + 0.2
    recall = sum(hit for _, hit in kept) / sum(hit for *_, hit in new)
    assert curves.recalls[round(100 * asked)] == pytest.approx(recall, abs=0.03)


def test_a_good_model_gets_no_tail_of_wrong_relations():
    good = Tally(["on"] * 3, [0.9, 0.8, 0.1], [True, True, False], ["on"] * 2)
    curves = fit_curves([good] * 50 + [Tally(["on"], [0.01], [True], ["on"])])
    assert (curves.best, curves.precision("on", 0.8)) == (1, 1)
    assert curves.precision("on", 0.1) < 0.05
    assert curves.precision("on", 0.6) == 1  # nothing was wrong there


def test_a_lucky_few_promise_nothing():
    curves = fit_curves([Tally(["on"] * 3, [0.9, 0.8, 0.1], [True, True, False], ["on"] * 9)])
    assert curves.precision("on", 1) == 0.1
    assert "no relation reached it" in curves.describe(0.5, False)
    assert fit_curves([Tally(["on"], [0.9], [False], ["on"])]) is fit_curves([]) is None


def test_hits_are_those_of_the_evaluator(drawn):
    dataset, random = load_dataset(drawn), np.random.default_rng(0)
    things = dict(zip(dataset.thing_classes, dataset.thing_ids, strict=True))
    predicates = dict(zip(dataset.predicate_classes, dataset.predicate_ids, strict=True))
    rows, ours = [], {}

    def moved(entity):
        return Entity(0, entity.name, tuple(entity.box + np.tile(random.normal(0, 3, 2), 2)))

    def as_row(entity):
        x1, y1, x2, y2 = map(float, entity.box)
        return {"bbox": [x1, y1, x2 - x1, y2 - y1], "category_id": things[entity.name], "score": 1}

    for record in dataset.records:
        truth = SceneGraph.from_record(record, dataset)
        guesses = [
            Relation(moved(r.subject), r.predicate, moved(r.object), random.random())
            for r in [*truth] * 3
        ]
        graph = truth.with_relations(sorted(guesses, key=lambda each: -each.score))
        for each, hit in zip(graph, match_relations(graph, truth), strict=True):
            ours[each.score] = hit is not None
            ends = {"subject": as_row(each.subject), "object": as_row(each.object)}
            scores = {
                "predicate_ids": [predicates[each.predicate]],
                "predicate_scores": [each.score],
            }
            rows.append({"image_id": record["image_id"], **ends, **scores})
    theirs = match_triplets(to_scene_graph(dataset), rows).is_hit.tolist()
    assert [ours[score] for score in sorted(ours, reverse=True)] == theirs
    assert 0.1 < np.mean(theirs) < 0.5


def test_a_precision_is_a_threshold_for_each_predicate(blocks, tmp_path):
    blocks.calibration, photo = (
        calibration(best=0.4, above=3, left_of=0.5),
        save(tmp_path / "a.png"),
    )

    def kept(**settings):
        return [(each.predicate, each.precision) for each in Predictor(**settings)(photo)]

    assert kept() == [("left of", 0.45), ("above", 0.6)]
    assert kept(precision=0.6) == [("above", 0.6)]
    assert kept(min_score=0.6) == [("left of", 0.45)]
    assert "of 40%. The best F1, at 0.4, had 60%" in Predictor(precision=0.6).threshold().meaning
    with pytest.raises(InputError, match="not both"):
        kept(precision=0.5, min_score=0.5)


def test_a_model_without_curves_says_how_to_get_them(blocks, tmp_path, capsys):
    blocks.calibration, out = {}, tmp_path / "out"
    command = ["predict", str(save(tmp_path / "a.png")), "--output", str(out)]
    assert (main([*command, "--precision", "0.5"]), out.exists()) == (2, False)
    assert main(command) == 0
    assert capsys.readouterr().err.count("relation-det calibrate") == 2
    blocks.calibration = {"detected": {"best": "high"}}
    assert main(command) == 2
    assert "damaged" in capsys.readouterr().err


def test_training_stores_the_curves_that_calibrate_measures(drawn, tmp_path, capsys, monkeypatch):
    from relation_det.demo.drawing import draw_dataset

    monkeypatch.setattr("relation_det.postprocess.truth.HIT_IOU", 0)  # it is barely trained
    monkeypatch.chdir(tmp_path)
    test = str(draw_dataset("test", 8, seed=1))
    train = ["train", "--config-file", "quick/pst_tiny.yaml", *map(str, REDUCED)]
    train += ["SOLVER.MAX_ITER", "2", "DATASETS.TRAIN", str(drawn)]
    assert main([*train, "DATASETS.TEST", test, "OUTPUT_DIR", "a"]) == 0
    assert main([*train, "DATASETS.TEST", str(drawn), "OUTPUT_DIR", "b"]) == 0
    stored = load_model("a/model_final.pth").calibration
    assert (set(stored), load_model("b/model_final.pth").calibration) == ({"detected", "given"}, {})

    calibrate = ["calibrate", "--weights", "b/model_final.pth", "--output", "c.safetensors"]
    assert main([*calibrate, str(drawn)]) == 2
    assert "learnt from it" in capsys.readouterr().err
    assert main([*calibrate, test]) == 0
    for kind, measured in load_model("c.safetensors").calibration.items():
        assert measured["pooled"] == pytest.approx(stored[kind]["pooled"], rel=1e-3)

    # What was promised is what the graphs hold.
    graphs = Predictor("c.safetensors")(test)
    best = round(100 * stored["detected"]["best"])
    assert np.mean(list(map(len, graphs))) == pytest.approx(
        stored["detected"]["kept"][best], abs=0.01
    )
