"""The configs, installed as `relation_det.configs`."""
