"""Run a model on a user's files, and write results to score and to look at."""

from relation_det.workflows.predict.run import Summary, predict

__all__ = ["Summary", "predict"]
