"""Detectron2 evaluators over `relation_det.metrics`."""

from relation_det.evaluation.evaluator import RelationEvaluator

__all__ = ["RelationEvaluator"]
