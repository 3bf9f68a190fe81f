"""Our config keys, and reading config files."""

from relation_det.utils.torch_version import require_usable_torch

require_usable_torch()
