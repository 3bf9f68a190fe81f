"""Run a model on a user's files, and write results to score and to look at."""

from relation_det.workflows.predict.results import Summary
from relation_det.workflows.predict.run import predict

__all__ = ["Summary", "predict"]
