from dataclasses import replace

import pytest

from relation_det.inference.alerts import AlertFinder, find_alerts
from relation_det.inference.tracking import find_intervals
from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.postprocess.smoothing import Smoother
from relation_det.postprocess.tracking import LOST_AFTER_STEPS, Tracker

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
    for absent, is_same in (LOST_AFTER_STEPS - 1, True), (LOST_AFTER_STEPS, False):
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


PERSON, HELMET = Entity(1, "person", (0, 0, 40, 90)), Entity(2, "helmet", (10, 0, 30, 15))
# Nobody; a bare head; a helmet that is seen, but not as worn; one that is worn.
FRAMES = {
    "-": SceneGraph(99, 99),
    "p": SceneGraph(99, 99, (PERSON,)),
    "h": SceneGraph(99, 99, (PERSON, HELMET)),
    "W": SceneGraph(99, 99, (PERSON, HELMET), (Relation(PERSON, "wear", HELMET),)),
}


def smoothed(letters, fps=5, given=False):
    tracker, smoother = Tracker(), Smoother()
    graphs = (replace(FRAMES[letter], time=at / fps) for at, letter in enumerate(letters))
    return [smoother.update(tracker.update(graph), given) for graph in graphs]


def spelt(graphs):
    """As FRAMES, with "w" for a relation that is bridged."""
    return "".join(
        "Ww"[graph.relations[0].bridged] if graph else "-ph"[len(graph.entities)]
        for graph in graphs
    )


@pytest.mark.parametrize(
    ("seen", "shown"),
    [
        ("WWWhhWpWW", "WWWwwWwWW"),
        ("WWWhhhhh", "WWWwwhhh"),
        ("hhhWhhWhWWW", "hhhhhhhhhWW"),
        ("ppp--ppWpp", "pppppppppp"),
        ("--p--WWW----", "------WWww--"),
        ("Wppp", "Wppp"),
    ],
)
def test_blips_go_and_short_gaps_are_bridged(seen, shown):
    assert spelt(smoothed(seen)) == shown


def test_frames_that_are_far_apart_need_no_second_one():
    assert spelt(smoothed("---W--", fps=0.5)) == "---W--"


def test_given_boxes_are_never_held_back_or_added_to():
    graphs = smoothed("---WWpWhW-", given=True)
    assert spelt(graphs) == "---WWpWwW-"


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("fps", [1, 5, 30])
def test_alerts_are_the_same_at_any_frame_rate(fps, given):
    """Someone comes in with a helmet, which is missed for two steps, and then takes it off."""
    steps = "---WWWWppWWWpppppp--pppp---"
    repeats = max(fps // 5, 1)
    graphs = smoothed("".join(letter * repeats for letter in steps), fps, given)
    [alert] = find_alerts(graphs, "person not wear helmet")
    assert (alert.first_frame, alert.last_frame) == (14 * repeats + 1, 24 * repeats)
    assert alert.triplet == "<person 1, not wear, helmet>"
    [worn] = find_alerts(graphs, "person wear helmet")
    assert worn.last_frame == 12 * repeats


def test_an_alert_is_raised_once_it_has_lasted_and_ends_once_no_gap_is_left():
    finder = AlertFinder("person not wear helmet", min_seconds=0.6)
    changes = [finder.add(graph) for graph in smoothed("ppp----pppppp----", given=True)]
    assert [at for at, change in enumerate(changes) if change.began] == [10]
    assert [(at, str(a)) for at, change in enumerate(changes) for a in change.ended] == [
        (15, "<person 1, not wear, helmet> 1.4 s to 2.4 s")
    ]
    assert finder.close() == []
