"""Training and scoring runs, on one process or many."""

from relation_det.utils.torch_version import require_usable_torch

require_usable_torch()
