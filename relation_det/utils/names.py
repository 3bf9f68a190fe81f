"""Matching class names between a model and a file."""

from collections.abc import Sequence


def plain_name(name: str) -> str:
    """A class name without what varies between datasets: letter case, and "_" for " "."""
    return " ".join(name.replace("_", " ").casefold().split())


def ids_by_name(
    names: Sequence[str], target_names: Sequence[str], target_ids: Sequence[int]
) -> list[int | None]:
    """The target's id for each name, or None. An exact match goes before a plain one."""
    exact = dict(zip(target_names, target_ids, strict=True))
    plain = {plain_name(name): id for name, id in exact.items()}
    return [exact.get(name, plain.get(plain_name(name))) for name in names]
