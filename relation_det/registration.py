"""How relation_det enters a Detectron2 program."""

from typing import TYPE_CHECKING

from relation_det.config.defaults import add_relation_keys
from relation_det.data.catalog import register_builtin_datasets

if TYPE_CHECKING:
    from detectron2.config import CfgNode


def add_relation_config(cfg: "CfgNode") -> None:
    """Declare our keys in a Detectron2 config, and register our models and datasets."""
    from detectron2.utils.file_io import PathManager

    import relation_det.engine.default_trainer  # noqa: F401 (registers on import)

    PathManager.set_logging(False)  # iopath's telemetry hook fails, and prints a traceback
    add_relation_keys(cfg)
    register_builtin_datasets()
