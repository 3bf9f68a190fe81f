"""Predicting in int8 inside PyTorch, on an x86 CPU.

The ResNet's blocks and the transformers' linear layers are quantised statically: by the ranges
that their activations had on some photos. Sampling, attention, norms and heads stay in floats.
"""

from relation_det.modeling.int8.calibration import calibrate_int8, runs_in_int8, use_int8

__all__ = ["calibrate_int8", "runs_in_int8", "use_int8"]
