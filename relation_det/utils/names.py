"""Matching class names between a model and a file."""

from collections.abc import Sequence
from functools import cache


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


_FILLERS = {"a", "an", "the", "is", "are", "be", "being"}
_IRREGULAR = {"has": "have", "lying": "lie", "laying": "lie", "lay": "lie", "lays": "lie"}


@cache
def predicate_key(name: str) -> tuple[str, ...]:
    """Equal for spellings of one predicate: "wearing" and "wears"; "on top of", "on the top of"."""
    import snowballstemmer

    words = [_IRREGULAR.get(word, word) for word in plain_name(name).split()]
    words = [word for word in words if word not in _FILLERS] or words
    return tuple(snowballstemmer.stemmer("english").stemWords(words))


def predicates_by_name(
    names: Sequence[str], targets: Sequence[str], uses: Sequence[int] = ()
) -> list[int | None]:
    """Each name's position in `targets`, under any spelling; of several, the one most in use."""
    exact = ids_by_name(names, targets, range(len(targets)))
    if None not in exact:
        return exact
    rarest_first = sorted(range(len(targets)), key=lambda at: uses[at] if uses else -at)
    by_key = {predicate_key(targets[at]): at for at in rarest_first}
    return [
        by_key.get(predicate_key(n)) if at is None else at
        for n, at in zip(names, exact, strict=True)
    ]
