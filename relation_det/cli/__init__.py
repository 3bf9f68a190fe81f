"""Argument parsing for `relation-det`."""
