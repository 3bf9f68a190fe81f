import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relation_det.data.dataset import RelationDataset
from relation_det.inference.merging import build_graph
from relation_det.postprocess.graph import SceneGraph
from tests.inference.scenes import make_pairs, vocabulary

NAMES = vocabulary(["person", "horse", "hat"], ["ride", "wear"])
PERSON, HORSE, HAT = [10.0, 10, 40, 70], [5.0, 40, 80, 95], [15.0, 5, 30, 15]


@pytest.fixture
def graph():
    rows = [
        (0, PERSON, 1, HORSE, [0.9, 0.0]),
        (0, [11, 12, 41, 70], 1, [6, 41, 80, 94], [0.8, 0.0]),
        (0, [9, 10, 39, 68], 2, HAT, [0.0, 0.7]),
        (0, [60, 10, 90, 70], 1, HORSE, [0.5, 0.1]),
    ]
    return build_graph(make_pairs(rows), NAMES)


def test_one_person_is_one_node_and_repeated_edges_go(graph):
    assert str(graph).splitlines() == [
        "<person 1, ride, horse 2> 0.90",
        "<person 1, wear, hat 3> 0.70",
        "<person 4, ride, horse 2> 0.50",
    ]
    assert graph.entities[0].box == tuple(PERSON)
    assert [relation.pair for relation in graph] == [0, 2, 3]


def test_filters_drop_entities_left_without_a_relation(graph):
    assert [entity.id for entity in graph.filter(min_score=0.6).entities] == [1, 2, 3]
    assert [str(entity) for entity in graph.filter(classes="hat").entities] == ["person 1", "hat 3"]
    assert len(graph.filter(predicates=["ride"])) == 2
    assert str(graph.filter(classes="hat horse")) == "(no relations)"


def test_json_and_networkx_hold_the_same_edges(graph):
    edges = {(1, 2, "ride"), (1, 3, "wear"), (4, 2, "ride")}
    written = json.loads(graph.to_json())
    assert {(r["subject"], r["object"], r["predicate"]) for r in written["relations"]} == edges
    assert written["entities"][2] == {"id": 3, "name": "hat", "box": HAT, "score": 1.0}
    assert set(graph.to_networkx().edges) == edges
    assert graph.to_networkx().nodes[2]["name"] == "horse"


@pytest.mark.parametrize(
    ("scores", "kept"),
    [([0.98, 0.9, 0.05], 2), ([0.2, 0.08, 0.03], 2), ([0.02, 0.012, 0.007], 2), ([0.004] * 3, 0)],
)
def test_the_default_threshold_suits_sure_and_unsure_models(scores, kept):
    rows = [(0, PERSON, 2, [20.0 * at, 0, 20 * at + 9, 9], [0, s]) for at, s in enumerate(scores)]
    assert len(build_graph(make_pairs(rows), NAMES)) == kept
    assert len(build_graph(make_pairs(rows), NAMES, min_score=0)) == 3


@pytest.mark.parametrize(
    ("score", "min_score", "shown"), [(0.04, None, "horse"), (0.06, None, "hat"), (0.04, 0, "hat")]
)
def test_by_default_an_unsure_triplet_must_be_of_a_type_seen_in_training(score, min_score, shown):
    names = vocabulary(NAMES.thing_classes, NAMES.predicate_classes, seen=[(0, 0, 1, 5)])
    rows = [(0, PERSON, 2, HORSE, [score, 0]), (0, PERSON, 1, HORSE, [0.03, 0])]
    assert [each.object.name for each in build_graph(make_pairs(rows), names, min_score)] == [shown]


def test_one_box_keeps_one_class_unless_a_pair_relates_the_two():
    rows = [
        (0, PERSON, 1, HORSE, [0.9, 0]),
        (2, PERSON, 1, HORSE, [0.8, 0]),
        (0, PERSON, 2, PERSON, [0, 0.7]),
    ]
    assert str(build_graph(make_pairs(rows), NAMES)).splitlines() == [
        "<person 1, ride, horse 2> 0.90",
        "<person 1, wear, hat 3> 0.70",
    ]


def test_a_second_hat_on_the_same_head_goes_but_one_elsewhere_stays():
    hats = [[10, 0, 40, 20], [20, 2, 32, 12], [60, 0, 90, 20]]
    rows = [
        (0, PERSON, 2, hat, [0, score]) for hat, score in zip(hats, (0.9, 0.8, 0.7), strict=True)
    ]
    graph = build_graph(make_pairs(rows), NAMES)
    assert [list(relation.object.box) for relation in graph] == [hats[0], hats[2]]


def test_empty_boxes_loops_and_no_pairs_give_no_edges():
    rows = [(0, PERSON, 0, [10, 10, 41, 70], [1.0, 0]), (0, PERSON, 1, [5, 5, 5, 9], [1.0, 0])]
    assert build_graph(make_pairs(rows), NAMES).entities == ()
    assert build_graph(make_pairs([]), NAMES) == SceneGraph(100, 100)


def test_reversed_predicates_read_object_first():
    names = vocabulary(["person", "chair"], ["beneath", "touching"], ["beneath"])
    predicted = build_graph(make_pairs([(0, PERSON, 1, HORSE, [0.9, 0.8])]), names)
    boxes = [{"bbox": PERSON, "category_id": 0}, {"bbox": HORSE, "category_id": 1}]
    record = {"file_name": "a.jpg", "width": 100, "height": 100, "annotations": boxes}
    record["relations"] = [(0, 0, 1), (0, 1, 1), (0, 1, 1)]
    del names.triplet_counts
    for graph in predicted, SceneGraph.from_record(record, RelationDataset([], **vars(names))):
        assert [(r.subject.name, r.predicate) for r in graph] == [
            ("chair", "beneath"),
            ("person", "touching"),
        ]


corners = st.tuples(*[st.integers(0, 3).map(lambda step: 6.0 * step)] * 2)
ends = st.tuples(st.integers(0, 1), corners.map(lambda at: [*at, at[0] + 30, at[1] + 30]))
pairs = st.lists(st.tuples(ends, ends, st.lists(st.floats(0, 1), min_size=2, max_size=2)))


@given(pairs)
def test_any_graph_is_ranked_free_of_duplicates_and_the_start_of_a_larger_one(drawn):
    from torch import tensor
    from torchvision.ops import box_iou

    found = make_pairs([(*subject, *object_, scores) for subject, object_, scores in drawn])
    graph = build_graph(found, NAMES, max_relations=4)
    scores = [relation.score for relation in graph]
    assert scores == sorted(scores, reverse=True)
    assert len({(r.subject.id, r.predicate, r.object.id) for r in graph}) == len(graph) <= 4
    for a in graph.entities:
        for b in graph.entities:
            assert a is b or a.name != b.name or box_iou(tensor([a.box]), tensor([b.box])) < 0.5
    assert build_graph(found, NAMES, 0, 40).relations[: len(graph)] == graph.relations
