from dataclasses import replace

from relation_det.inference.tracking import find_intervals
from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.postprocess.tracking import LOST_AFTER_FRAMES, Tracker

TABLE = Entity(9, "table", (0, 200, 400, 300))


def scene(*lefts, name="person", predicate="near"):
    """People 40 pixels wide at these places, numbered as a model would: in no lasting order."""
    people = [Entity(at, name, (x, 0, x + 40, 60)) for at, x in enumerate(lefts)]
    return SceneGraph(400, 300).with_relations(Relation(p, predicate, TABLE) for p in people)


def ids(graph):
    return [relation.subject.id for relation in graph]


def test_ids_follow_the_boxes_and_not_the_ranking():
    tracker = Tracker()
    first = ids(tracker.update(scene(0, 200)))
    assert ids(tracker.update(scene(210, 10))) == first[::-1]


def test_two_people_who_cross_keep_their_ids():
    tracker = Tracker()
    seen = {tuple(ids(tracker.update(scene(x, 210 - x)))) for x in range(0, 211, 30)}
    assert len(seen) == 1


def test_a_thing_that_clears_its_last_box_is_still_followed():
    tracker = Tracker()
    assert [ids(tracker.update(scene(x))) for x in (0, 45, 95, 150)] == [[1]] * 4


def test_another_class_or_a_far_place_is_another_entity():
    tracker = Tracker()
    graphs = scene(0), scene(0, name="dog"), scene(300)
    assert len({ids(tracker.update(graph))[0] for graph in graphs}) == 3


def test_a_short_absence_keeps_the_id_and_a_long_one_does_not():
    for absent, is_same in (LOST_AFTER_FRAMES - 1, True), (LOST_AFTER_FRAMES, False):
        tracker = Tracker()
        graphs = [tracker.update(each) for each in [scene(0), *[scene()] * absent, scene(0)]]
        assert (ids(graphs[0]) == ids(graphs[-1])) is is_same


def test_intervals_bridge_a_flicker_and_end_at_a_real_gap():
    tracker = Tracker()
    frames = {"n": scene(0), "o": scene(0, predicate="on"), "-": scene()}
    graphs = [
        replace(tracker.update(frames[letter]), time=at / 2)
        for at, letter in enumerate("nn--nooon")
    ]
    assert list(map(str, find_intervals(graphs))) == [
        "<person 1, near, table 2> 0.0 s to 2.0 s",
        "<person 1, on, table 2> 2.5 s to 3.5 s",
        "<person 1, near, table 2> 4.0 s to 4.0 s",
    ]
    untimed = find_intervals(replace(graph, time=None) for graph in graphs)
    assert str(untimed[1]) == "<person 1, on, table 2> frames 6 to 8"
