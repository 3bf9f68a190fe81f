import pytest

from relation_det import InputError
from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.postprocess.rules import Rule, parse_rule

CLASSES = "person", "helmet", "Traffic_Light", "bike", "stand"
PREDICATES = "wear", "next to", "stand next to", "looking at", "not_looking_at", "has"


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("person wear helmet", Rule("person", "wear", "helmet")),
        (" PERSON  wears Helmet", Rule("person", "wear", "helmet")),
        ("<person, not wear, helmet>", Rule("person", "wear", "helmet", True)),
        ("person is not wearing a helmet", Rule("person", "wear", "helmet", True)),
        ("person does not have bike", Rule("person", "has", "bike", True)),
        ("person standing next to traffic light", Rule("person", "stand next to", "Traffic_Light")),
        ("traffic light next to stand", Rule("Traffic_Light", "next to", "stand")),
        ("person not looking at bike", Rule("person", "not_looking_at", "bike")),
    ],
)
def test_rules_as_people_type_them(text, rule):
    assert parse_rule(text, PREDICATES, CLASSES) == rule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("person not wear helmut", "no class 'helmut'. The nearest are 'helmet'"),
        ("person not waer helmet", "no predicate 'waer'. The nearest are 'wear'"),
        ("trafic light next to bike", "no class 'trafic light'. The nearest are 'Traffic_Light'"),
        ("person helmet", "is no rule"),
        ("a " * 10**5, "is no rule"),
    ],
    ids=lambda text: text[:20],
)
def test_an_unknown_name_suggests_the_nearest(text, message):
    with pytest.raises(InputError, match=message):
        parse_rule(text, PREDICATES, CLASSES)


def test_where_any_class_is_possible_the_predicate_parts_the_names():
    rule = parse_rule("site worker not wearing hard hat", PREDICATES)
    assert rule == Rule("site worker", "wear", "hard hat", True)
    with pytest.raises(InputError, match="no predicate 'waer'"):
        parse_rule("worker waer hard hat", PREDICATES)


def test_a_graph_finds_relations_and_subjects_that_lack_one():
    ann, bob, helmet = (
        Entity(n, name, (0, 0, 9, 9)) for n, name in enumerate(["Person"] * 2 + ["helmet"])
    )
    relations = (
        Relation(ann, "wears", helmet),
        Relation(bob, "has", helmet),
        Relation(helmet, "wears", bob),
    )
    graph = SceneGraph(9, 9, (ann, bob, helmet), relations)
    assert [match.relation for match in graph.find("person wear helmet")] == [relations[0]]
    assert list(map(str, graph.find("person not wear helmet"))) == ["<Person 1, not wear, helmet>"]
