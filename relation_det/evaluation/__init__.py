"""Detectron2 evaluators over `relation_det.metrics`."""
