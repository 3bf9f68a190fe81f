"""Our config keys, and reading config files."""

from detectron2.config import CfgNode

from relation_det.config.defaults import add_relation_keys


def add_relation_config(cfg: CfgNode) -> None:
    """Declare our keys in a Detectron2 config, and register our models and datasets."""
    import relation_det.modeling  # noqa: F401 (registers on import)
    from relation_det.data.catalog import register_builtin_datasets

    add_relation_keys(cfg)
    register_builtin_datasets()
