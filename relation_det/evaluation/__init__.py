"""Detectron2 evaluators over `relation_det.metrics`."""

import relation_det.config  # noqa: F401 (checks PyTorch before Detectron2 is imported)
from relation_det.evaluation.evaluator import RelationEvaluator

__all__ = ["RelationEvaluator"]
