"""PST and DDS. Importing this package registers them, and our backbones, with Detectron2."""

import relation_det.config  # noqa: F401 (checks PyTorch before Detectron2 is imported)
from relation_det.modeling import backbones, checkpointer
from relation_det.modeling.loading import load_model
from relation_det.modeling.meta_arch.model import DDS, PST, RelationModel

__all__ = ["DDS", "PST", "RelationModel", "backbones", "checkpointer", "load_model"]
