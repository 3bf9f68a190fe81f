"""Whole commands, which tie the layers below together."""
