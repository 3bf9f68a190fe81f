"""The Detectron2 evaluator, and the rows that it writes."""

import json
from types import SimpleNamespace

import pytest
import torch
from detectron2.structures import Boxes, Instances

from relation_det.data.catalog import load_dataset
from relation_det.data.writer import to_scene_graph
from relation_det.evaluation import RelationEvaluator
from relation_det.metrics import PROTOCOLS, InputError, analyze, evaluate
from relation_det.postprocess.rows import prediction_rows
from relation_det.structures import Relations
from relation_det.utils.names import ids_by_name
from tests.metrics.plain_scorer import on_given_boxes
from tests.metrics.scenes import (
    GOLDEN,
    HORSE,
    LEFT,
    PERSON,
    RIDE,
    RIDER,
    RIGHT,
    perfect_rows,
    random_case,
    row,
    scene,
)


def model_output(truth, rows):
    """What a model with the truth's classes, in their order, would give for these rows."""
    things = [category["id"] for category in truth["categories"]]
    predicates = [predicate["id"] for predicate in truth["rel_categories"]]
    scores = torch.zeros(len(rows), len(predicates), dtype=torch.float64)
    for at, entry in enumerate(rows):
        columns = list(map(predicates.index, entry["predicate_ids"]))
        scores[at, columns] = scores.new_tensor(entry["predicate_scores"])
    relations = Instances((99, 99), predicate_scores=scores)
    for role in "subject", "object":
        entities = [entry[role] for entry in rows]
        boxes = torch.tensor([entity["bbox"] for entity in entities]).view(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        classes = [things.index(entity["category_id"]) for entity in entities]
        relations.set(f"{role}_boxes", Boxes(boxes))
        relations.set(f"{role}_classes", torch.tensor(classes, dtype=torch.long))
        relations.set(f"{role}_scores", scores.new_tensor([entity["score"] for entity in entities]))
    return {"relations": relations}


def run(evaluator, truth, rows, images=slice(None)):
    evaluator.reset()
    for image in truth["images"][images]:
        own = [entry for entry in rows if entry["image_id"] == image["id"]]
        evaluator.process([{"image_id": image["id"]}], [model_output(truth, own)])
    return evaluator.evaluate()


def saved(truth, folder):
    (folder / "truth.json").write_text(json.dumps(truth))
    return str(folder / "truth.json")


@pytest.mark.parametrize(("protocol", "mode", "folder"), GOLDEN)
def test_equals_the_reference_scorer(shared, protocol, mode, folder):
    folder = shared / "golden" / folder
    truth, rows, expected = (
        json.loads((folder / f"{name}.json").read_text())
        for name in ("ground_truth", "predictions", f"expected_{protocol}")
    )
    for table in "categories", "rel_categories":  # A dataset's classes stand in order of id.
        truth[table].sort(key=lambda entry: entry["id"])
    evaluator = RelationEvaluator(str(folder / "ground_truth.json"), protocol=protocol, mode=mode)
    result = run(evaluator, truth, rows)[protocol]
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("seed", range(8))
def test_the_written_file_scores_as_all_the_models_triplets_do(tmp_path, protocol, seed):
    truth, rows = random_case(seed, ties=False)
    for table in "categories", "rel_categories":  # A dataset's classes stand in order of id.
        truth[table].sort(key=lambda entry: entry["id"])
    path = saved(truth, tmp_path)
    result = run(RelationEvaluator(path, tmp_path / "out", protocol), truth, rows)
    assert result == {protocol: evaluate(protocol, path, tmp_path / "out" / "predictions.json")}
    assert result[protocol] == pytest.approx(evaluate(protocol, truth, rows))


def test_the_report_is_that_of_the_written_file(tmp_path):
    truth, rows = random_case(6, ties=False, mode="sgcls")
    for table in "categories", "rel_categories":
        truth[table].sort(key=lambda entry: entry["id"])
    path, options = saved(truth, tmp_path), {"mode": "sgcls", "explain": True, "bootstrap": 20}
    evaluator = RelationEvaluator(path, tmp_path, "vg", **options)
    run(evaluator, truth, on_given_boxes(truth, rows, "sgcls"))
    converted = to_scene_graph(load_dataset(path))
    expected = analyze("vg", converted, tmp_path / "predictions.json", precision=True, **options)
    assert evaluator.report == expected
    assert {"intervals", "failures", "false_positives"} < expected.keys()


def test_a_dense_output_becomes_a_few_hundred_triplets():
    relations = model_output(scene(), [row(*RIDER)] * 400)["relations"]
    relations.predicate_scores = torch.rand(400, 70, generator=torch.Generator().manual_seed(0))
    arguments = Relations.from_instances(relations, "abc"), 0, [10, 11, 12], list(range(70))
    assert 100 <= sum(len(entry.predicate_ids) for entry in prediction_rows(*arguments)) <= 400
    with_scored = prediction_rows(*arguments, scored_triplets=[(10, 5, 11)])
    assert sum(5 in entry.predicate_ids for entry in with_scored) == 400


def test_classes_match_by_name_when_the_model_has_a_vocabulary(tmp_path):
    truth, model = scene([RIDER]), scene()
    model["categories"] = [{"id": HORSE}, {"id": 8}, {"id": PERSON}]
    model["rel_categories"] = [{"id": 7}, {"id": RIDE}]
    names = SimpleNamespace(
        thing_classes=["Horse", "cow", "person"], predicate_classes=["eat", "ride"]
    )
    rows = [row(*RIDER) | {"predicate_ids": [7, RIDE], "predicate_scores": [0.9, 0.5]}]
    rows.append(row(LEFT, 8, RIDE, HORSE, RIGHT))
    path, model["images"] = saved(truth, tmp_path), truth["images"]
    result = run(RelationEvaluator(path, tmp_path, vocabulary=names), model, rows)
    assert result["vrd"]["rel/k1/R@10"] == 100
    expected = row(*RIDER, score=0.5) | {"predicate_names": ["ride"]}
    expected["subject"]["category_name"], expected["object"]["category_name"] = "person", "horse"
    assert json.loads((tmp_path / "predictions.json").read_text()) == [expected]
    with pytest.raises(InputError, match="by name"):
        run(RelationEvaluator(path), model, rows)
    assert ids_by_name(["sit_on", "A", "b"], ["Sit on", "A", "a"], [4, 5, 6]) == [4, 5, None]


@pytest.mark.parametrize("value", [float("nan"), -3.0])
def test_scores_that_are_not_probabilities_are_refused(tmp_path, value):
    truth = scene([RIDER])
    with pytest.raises(InputError, match="image 0"):
        run(RelationEvaluator(saved(truth, tmp_path)), truth, [row(*RIDER, score=value)])


def evaluate_a_share(rank, folder, truth, rows):
    store = torch.distributed.FileStore(str(folder / "store"), 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    evaluator = RelationEvaluator(str(folder / "truth.json"), folder, "hico")
    result = run(evaluator, truth, rows, slice(1 - rank, None, 2))
    (folder / f"{rank}.json").write_text(json.dumps(result))


def test_two_ranks_give_the_result_of_one_even_on_equal_scores(tmp_path):
    truth = scene([RIDER], [], [RIDER], [RIDER])
    rows = [*perfect_rows(truth), row(*RIDER, image=1)]
    expected = run(RelationEvaluator(saved(truth, tmp_path), protocol="hico"), truth, rows)
    arguments = tmp_path, truth, rows
    torch.multiprocessing.start_processes(evaluate_a_share, arguments, 2, start_method="fork")
    assert [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)] == [
        expected,
        {},
    ]
    assert expected["hico"]["default/full"] == pytest.approx((4 * 100 + 7 * 75) / 11)
