"""What a graph holds: every confident detection, and the relations that reach one threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from relation_det.postprocess.graph import Relation, SceneGraph
from relation_det.postprocess.precision import PrecisionCurves, read_curves
from relation_det.postprocess.ranking import CONFIDENT, ranked_graph
from relation_det.structures import Relations
from relation_det.utils.errors import InputError

SCORE_WITHOUT_CURVES = 0.05
HOW_TO_GET_CURVES = (
    "Measure them on labelled photos that it has not seen: relation-det calibrate --weights "
    "model.pth test.json --output calibrated.pth"
)


@dataclass(frozen=True)
class GraphSettings:
    """With neither `precision` nor `min_score`, the precision is that of the best F1."""

    precision: float | None = None
    min_score: float | None = None
    max_relations: int | None = None
    least_confidence: float = CONFIDENT  # of a model's own detection that is in no relation


@dataclass(frozen=True)
class Threshold:
    measure: str  # "precision" or "score"
    least: float
    max_relations: int | None
    least_confidence: float
    curves: PrecisionCurves | None
    meaning: str = ""  # for the user to read

    def level(self, relation: Relation) -> float:
        return getattr(relation, self.measure)

    def apply(self, ranked: SceneGraph) -> SceneGraph:
        passing = [each for each in ranked if self.level(each) >= self.least]
        return self.narrowed(ranked, passing[: self.max_relations])

    def narrowed(self, ranked: SceneGraph, relations: list[Relation]) -> SceneGraph:
        ends = {end.id for each in relations for end in (each.subject, each.object)}
        entities = [e for e in ranked.entities if e.id in ends or e.score >= self.least_confidence]
        return replace(ranked, entities=tuple(entities), relations=tuple(relations))


class GraphBuilder:
    def __init__(
        self,
        vocabulary: Any,
        calibration: Mapping[str, Any] | None = None,
        settings: GraphSettings | None = None,
    ) -> None:
        """`vocabulary` and `calibration` are the model's."""
        self._vocabulary, self._settings = vocabulary, settings or GraphSettings()
        self._curves = {given: read_curves(calibration or {}, given) for given in (False, True)}

    def __call__(self, relations: Relations) -> SceneGraph:
        return self.threshold(relations.detections.are_distinct).apply(self.ranked(relations))

    def ranked(self, relations: Relations) -> SceneGraph:
        """What any threshold picks from. Entities have the same id and box whatever it is."""
        given = relations.detections.are_distinct
        threshold, settings = self.threshold(given), self._settings
        count = settings.max_relations or 0
        graph = ranked_graph(relations, self._vocabulary, settings.least_confidence, count)
        if curves := threshold.curves:
            rated = (replace(r, precision=curves.precision(r.predicate, r.score)) for r in graph)
            graph = replace(graph, relations=tuple(rated))
        return graph if given else _numbered(graph, threshold)

    def threshold(self, boxes_are_given: bool) -> Threshold:
        precision, min_score, most, least_confidence = vars(self._settings).values()
        curves = self._curves[boxes_are_given]
        rest = most, 0 if boxes_are_given else least_confidence, curves
        if min_score is not None:
            return Threshold("score", min_score, *rest)
        if curves:
            precision = curves.best if precision is None else precision
            meaning = curves.describe(precision, boxes_are_given)
            return Threshold("precision", precision, *rest, meaning)
        kind = "given boxes" if boxes_are_given else "its own detections"
        lack = f"model has no precision curves for {kind}"
        if precision is not None:
            raise InputError(f"this {lack}. {HOW_TO_GET_CURVES}")
        meaning = f"This {lack}, so relations need a score of {SCORE_WITHOUT_CURVES}. "
        return Threshold("score", SCORE_WITHOUT_CURVES, *rest, meaning + HOW_TO_GET_CURVES)


def _numbered(graph: SceneGraph, threshold: Threshold) -> SceneGraph:
    """From 1, in the order in which a falling threshold lets the entities in."""
    by_level = graph.with_relations(sorted(graph, key=lambda each: -threshold.level(each)))
    entities = list(dict.fromkeys(by_level.entities + graph.entities))
    entities.sort(key=lambda entity: entity.score < threshold.least_confidence)
    return replace(graph, entities=tuple(entities)).with_ids(range(1, len(entities) + 1))
