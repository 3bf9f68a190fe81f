"""Graphs that do not flicker. Only past frames are used, so it works on live video."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from relation_det.postprocess.clock import GAP_STEPS, Clock
from relation_det.postprocess.graph import Entity, Relation, SceneGraph

_CONFIRMED_AFTER_STEPS = 0.499
_FIRST_FRAMES = 2  # which have too little past to be judged by
_FAR_APART_SECONDS = 1.0  # a real thing may then be in one frame alone


@dataclass
class _Run[T]:
    latest: T
    first_seen: float
    last_seen: float
    shows_at_once: bool

    @property
    def is_confirmed(self) -> bool:
        return self.last_seen - self.first_seen >= _CONFIRMED_AFTER_STEPS


class _Debouncer[T: (Entity, Relation)]:
    """A thing shows once frames in a row have had it, and then outlasts short gaps."""

    def __init__(self) -> None:
        self._runs: dict[Hashable, _Run[T]] = {}

    def update(
        self, seen: dict[Hashable, T], now: float, shows_at_once: Callable[[T], bool]
    ) -> list[T]:
        before, self._runs = self._runs, {}
        for key, thing in seen.items():
            run = before.pop(key, None) or _Run(thing, now, now, shows_at_once(thing))
            self._runs[key] = replace(run, latest=thing, last_seen=now)
        for key, run in before.items():
            if run.is_confirmed and now - run.last_seen <= GAP_STEPS:
                self._runs[key] = replace(run, latest=replace(run.latest, bridged=True))
        return [run.latest for run in self._runs.values() if run.is_confirmed or run.shows_at_once]


class Smoother:
    """Give it one video's tracked graphs in order."""

    def __init__(self) -> None:
        self._entities, self._relations = _Debouncer[Entity](), _Debouncer[Relation]()
        self._clock, self._shown = Clock(), set[int]()

    def update(self, graph: SceneGraph, boxes_are_given: bool = False) -> SceneGraph:
        """Given boxes stay exactly as they are, and only their relations are smoothed."""
        clock, before = self._clock, self._clock.seconds
        now = clock.advance(graph.time)
        all_at_once = clock.frames <= _FIRST_FRAMES or clock.seconds - before > _FAR_APART_SECONDS
        entities = list(graph.entities)
        if not boxes_are_given:
            entities = self._entities.update(
                {e.id: e for e in entities}, now, lambda _: all_at_once
            )
        by_id = {entity.id: entity for entity in entities}
        arrived, self._shown = by_id.keys() - self._shown, set(by_id)

        def shows_at_once(relation: Relation) -> bool:
            """Or someone who walks in with a helmet would be without it for a frame."""
            return all_at_once or not arrived.isdisjoint((relation.subject.id, relation.object.id))

        seen: dict = {(r.subject.id, r.predicate, r.object.id): r for r in graph}
        relations = [
            replace(each, subject=by_id[each.subject.id], object=by_id[each.object.id])
            for each in self._relations.update(seen, now, shows_at_once)
            if each.subject.id in by_id and each.object.id in by_id
        ]
        relations.sort(key=lambda relation: -relation.score)
        return replace(graph, entities=tuple(entities), relations=tuple(relations))
