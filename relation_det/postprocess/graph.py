"""The scene graph of one picture: entities, and the relations between them."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from relation_det.data.dataset import Record, RelationDataset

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
    score: float = 1.0

    def __str__(self) -> str:
        return f"{self.name} {self.id}"


@dataclass(frozen=True)
class Relation:
    """A triplet in reading order. Its score is the product of the scores of its three parts."""

    subject: Entity
    predicate: str
    object: Entity
    score: float = 1.0
    # The row of the model's output that it came from, which also indexes the attention maps.
    pair: int | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"<{self.subject}, {self.predicate}, {self.object}> {self.score:.2f}"


@dataclass(frozen=True)
class SceneGraph:
    """Iterating gives the relations, best first."""

    width: int
    height: int
    entities: tuple[Entity, ...] = ()
    relations: tuple[Relation, ...] = ()
    # Where the picture came from. `frame_id` and `time` (seconds) are for frames of a video.
    file_name: str | None = field(default=None, compare=False)
    frame_id: int | None = field(default=None, compare=False)
    time: float | None = field(default=None, compare=False)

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
        return cls(*size, entities, tuple(relations), record["file_name"], record.get("frame_id"))

    def __iter__(self) -> Iterator[Relation]:
        return iter(self.relations)

    def __len__(self) -> int:
        return len(self.relations)

    def __str__(self) -> str:
        return "\n".join(map(str, self.relations)) or "(no relations)"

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
        origin = {"file_name": self.file_name, "frame_id": self.frame_id, "time": self.time}
        return {
            **{key: value for key, value in origin.items() if value is not None},
            "width": self.width,
            "height": self.height,
            "entities": [{**vars(entity), "box": list(entity.box)} for entity in self.entities],
            "relations": [
                {
                    "subject": relation.subject.id,
                    "predicate": relation.predicate,
                    "object": relation.object.id,
                    "score": relation.score,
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


def _is_among(name: str, wanted: str | Collection[str] | None) -> bool:
    return wanted is None or name in ([wanted] if isinstance(wanted, str) else wanted)
