import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relation_det.data.dataset import RelationDataset
from relation_det.inference.merging import build_graph
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.post_processor import Candidates, DetectorOutput, PostProcessor
from relation_det.structures import Detections, Relations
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
    return build_graph(make_pairs(rows), NAMES, min_score=0.3)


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


def read_out(detector=None, fixed_subject=None, class_scores=(0.9999, 0.9994, 0.3, 0.2)):
    """Two queries: a person and their hair as a hat, and a weak guess at a person on a horse."""
    candidates = Candidates(
        np.array([PERSON, HAT, [70, 0, 90, 30], HORSE]) / 100,
        np.array([[0], [2], [0], [1]]),
        np.array(class_scores)[:, None],
        np.array([[0, 1], [2, 3]]),
        np.array([[0, 0.2], [0.1, 0]]),
    )
    return PostProcessor(NAMES, fixed_subject)(candidates, (100, 100), None, detector)[0]


def scores_of(graph):
    return [(str(entity), round(entity.score, 4)) for entity in graph.entities]


def test_entities_have_the_detectors_score_and_need_no_relation():
    boxes = np.array([HAT, PERSON, [70, 0, 90, 30], HORSE, [50, 50, 70, 90], [51, 50, 70, 90]])
    scores = [[0, 0.2, 0.1], [0.95, 0, 0], [0.3, 0, 0], [0, 0.4, 0], [0, 0.8, 0], [0, 0.7, 0]]
    relations = read_out(DetectorOutput(boxes / 100, np.array(scores), np.array([[1, 0], [2, 3]])))
    graph = build_graph(relations, NAMES)
    assert scores_of(graph) == [("person 1", 0.95), ("horse 2", 0.8), ("hat 3", 0.1)]
    assert str(graph) == "<person 1, wear, hat 3> 0.20\nIn no relation: horse 2 (0.80)"
    assert scores_of(build_graph(relations, NAMES, 0.5)) == scores_of(graph)[:2]


def test_a_fixed_subject_is_only_as_confident_as_its_query():
    graph = build_graph(read_out(fixed_subject=0, class_scores=(1, 0.9, 1, 0.2)), NAMES, 1)
    assert scores_of(graph) == [("person 1", 0.9), ("hat 2", 0.9)]


def test_in_a_crowd_everyone_keeps_their_hat():
    boxes = np.array([[n, top, n + 9, top + 9] for top in (9, 0) for n in range(0, 2500, 10)])
    given = Detections(boxes, np.ones(500), np.repeat([0, 2], 250), NAMES.thing_classes)
    pairs = np.arange(500).reshape(2, -1).T
    graph = build_graph(Relations(given, pairs, np.tile([0.9, 0.8], (250, 1)), (99, 2500)), NAMES)
    assert (len(graph.find("person wear hat")), graph.find("person not wear hat")) == (250, [])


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
