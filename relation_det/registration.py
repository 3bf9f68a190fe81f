"""How relation_det enters a Detectron2 program."""

from typing import TYPE_CHECKING

from relation_det.config.defaults import add_relation_keys
from relation_det.data.catalog import register_builtin_datasets

if TYPE_CHECKING:
    from detectron2.config import CfgNode


def add_relation_config(cfg: "CfgNode") -> None:
    """Declare our keys in a Detectron2 config, and register our models and datasets."""
    import relation_det.engine.default_trainer  # noqa: F401 (registers on import)

    add_relation_keys(cfg)
    register_builtin_datasets()
