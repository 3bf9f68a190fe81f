"""The scene graph of one picture: entities, and the relations between them."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from relation_det.data.dataset import Record, RelationDataset
from relation_det.postprocess.rules import Rule, parse_rule
from relation_det.utils.names import plain_name, predicate_key

if TYPE_CHECKING:
    import networkx

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the picture as it is shown, after any EXIF or video rotation."""


@dataclass(frozen=True)
class Entity:
    """One thing in the picture. In a video it keeps its `id` from frame to frame."""

    id: int
    name: str
    box: Box
    score: float = 1.0  # its detector's confidence
    # In a video: this frame did not show it, and it is carried over from the last one that did.
    bridged: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.id}"


@dataclass(frozen=True)
class Relation:
    """A triplet in reading order."""

    subject: Entity
    predicate: str
    object: Entity
    score: float = 1.0
    # The row of the model's output that it came from, which also indexes the attention maps.
    pair: int | None = field(default=None, compare=False, repr=False)
    # The highest precision that one can ask for and still get it; None if that was not measured.
    precision: float | None = None
    bridged: bool = False

    def __str__(self) -> str:
        return f"<{self.subject}, {self.predicate}, {self.object}> {self.score:.2f}"


@dataclass(frozen=True)
class Match:
    """Where a rule holds: in a relation, or for a rule with "not", in a subject that lacks one."""

    rule: Rule
    subject: Entity
    relation: Relation | None = None

    def __str__(self) -> str:
        lacking = f"<{self.subject}, not {self.rule.predicate}, {self.rule.object}>"
        return str(self.relation or lacking)


@dataclass(frozen=True)
class SceneGraph:
    """Iterating gives the relations, best first. An entity need not be in any."""

    width: int
    height: int
    entities: tuple[Entity, ...] = ()
    relations: tuple[Relation, ...] = ()
    # Where the picture came from. `frame_id` and `time` (seconds) are for frames of a video.
    file_name: str | None = field(default=None, compare=False)
    frame_id: int | None = field(default=None, compare=False)
    time: float | None = field(default=None, compare=False)
    # All the names that it could have held, to check rules by; None where any is possible.
    classes: tuple[str, ...] | None = field(default=None, compare=False, repr=False)
    predicates: tuple[str, ...] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_record(cls, record: Record, dataset: RelationDataset) -> "SceneGraph":
        """The ground truth of one of the dataset's records."""
        entities = tuple(
            Entity(number, dataset.thing_classes[thing["category_id"]], tuple(thing["bbox"]))
            for number, thing in enumerate(record["annotations"], start=1)
        )
        relations = []
        for subject, predicate, object_ in dict.fromkeys(map(tuple, record["relations"])):
            name = dataset.predicate_classes[predicate]
            if name in dataset.reversed_predicates:
                subject, object_ = object_, subject
            relations.append(Relation(entities[subject], name, entities[object_]))
        size = record["width"], record["height"]
        origin = record["file_name"], record.get("frame_id"), None
        names = tuple(dataset.thing_classes), tuple(dataset.predicate_classes)
        return cls(*size, entities, tuple(relations), *origin, *names)

    def __iter__(self) -> Iterator[Relation]:
        return iter(self.relations)

    def __len__(self) -> int:
        return len(self.relations)

    def __str__(self) -> str:
        lines = "\n".join(map(str, self.relations)) or "(no relations)"
        related = set(self.with_relations(self).entities)
        alone = [f"{each} ({each.score:.2f})" for each in self.entities if each not in related]
        return f"{lines}\nIn no relation: {', '.join(alone)}" if alone else lines

    def rule(self, text: str | Rule) -> Rule:
        """A name that is unknown raises an `InputError`, which suggests the nearest."""
        return text if isinstance(text, Rule) else parse_rule(text, self.predicates, self.classes)

    def find(self, rule: str | Rule) -> list[Match]:
        """Each relation that fits "person ride bike"; or for "person not wear helmet", each person
        who is the subject of no such relation."""
        rule = self.rule(rule)
        subject, object_ = plain_name(rule.subject), plain_name(rule.object)
        fitting = [
            each
            for each in self.relations
            if predicate_key(each.predicate) == predicate_key(rule.predicate)
            and (plain_name(each.subject.name), plain_name(each.object.name)) == (subject, object_)
        ]
        if not rule.negated:
            return [Match(rule, each.subject, each) for each in fitting]
        excused = {each.subject.id for each in fitting}
        subjects = (each for each in self.entities if plain_name(each.name) == subject)
        return [Match(rule, each) for each in subjects if each.id not in excused]

    def filter(
        self,
        min_score: float = 0.0,
        classes: str | Collection[str] | None = None,
        predicates: str | Collection[str] | None = None,
    ) -> "SceneGraph":
        """Keep relations that reach the score, have one of the predicates, and whose subject or
        object is of one of the classes. Entities left without a relation go too."""
        return self.with_relations(
            relation
            for relation in self.relations
            if relation.score >= min_score
            and _is_among(relation.predicate, predicates)
            and any(_is_among(end.name, classes) for end in (relation.subject, relation.object))
        )

    def with_relations(self, relations: Iterable[Relation]) -> "SceneGraph":
        """The same picture with these relations, and just the entities that they join."""
        kept = tuple(relations)
        ends = dict.fromkeys(end for each in kept for end in (each.subject, each.object))
        return replace(self, entities=tuple(ends), relations=kept)

    def with_ids(self, ids: Iterable[int]) -> "SceneGraph":
        """The same graph with new ids for its entities, given in their order."""
        new = {each: replace(each, id=id_) for each, id_ in zip(self.entities, ids, strict=True)}
        relations = (replace(r, subject=new[r.subject], object=new[r.object]) for r in self)
        return replace(self, entities=tuple(new.values()), relations=tuple(relations))

    def to_dict(self) -> dict[str, Any]:
        """Plain values; a relation names its subject and object by entity id."""
        return {
            **_those_set(file_name=self.file_name, frame_id=self.frame_id, time=self.time),
            "width": self.width,
            "height": self.height,
            "entities": [
                _those_set(**{**vars(entity), "box": list(entity.box)}) for entity in self.entities
            ],
            "relations": [
                {
                    "subject": relation.subject.id,
                    "predicate": relation.predicate,
                    "object": relation.object.id,
                    "score": relation.score,
                    **_those_set(precision=relation.precision, bridged=relation.bridged),
                }
                for relation in self.relations
            ],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False)

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """Nodes are entity ids; an edge's key is its predicate."""
        import networkx

        graph = networkx.MultiDiGraph(width=self.width, height=self.height)
        for entity in self.entities:
            graph.add_node(entity.id, name=entity.name, box=entity.box, score=entity.score)
        for edge in self.relations:
            ends = edge.subject.id, edge.object.id
            graph.add_edge(*ends, key=edge.predicate, predicate=edge.predicate, score=edge.score)
        return graph


def _those_set(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None and value is not False}


def _is_among(name: str, wanted: str | Collection[str] | None) -> bool:
    return wanted is None or name in ([wanted] if isinstance(wanted, str) else wanted)
