"""What to look for in a graph: "person ride bike", or "person not wear helmet"."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from relation_det.utils.errors import InputError
from relation_det.utils.names import plain_name, predicate_key

_MOST_WORDS = 20
_NEGATED = re.compile(r"(?:(?:is|are|does|do) )?not (.+)")


class Rule(NamedTuple):
    subject: str
    predicate: str
    object: str
    negated: bool = False

    def __str__(self) -> str:
        return f"{self.subject} {'not ' * self.negated}{self.predicate} {self.object}"


@lru_cache(maxsize=256)
def parse_rule(
    text: str, predicates: tuple[str, ...] | None = None, classes: tuple[str, ...] | None = None
) -> Rule:
    """Names may have several words, so the known ones say where each ends. None allows any."""
    words = _plain(text).split()
    if not 3 <= len(words) <= _MOST_WORDS:
        raise InputError(
            f'{text[:200]!r} is no rule. Write a subject, a predicate and an object, as in "person '
            'ride bike" or "person not wear helmet".'
        )
    things, links = _Names(classes, _plain), _Names(predicates, predicate_key)

    def parts(rule: Rule) -> list[tuple[str, str, _Names]]:
        subject, object_ = ("class", rule.subject, things), ("class", rule.object, things)
        return [subject, ("predicate", rule.predicate, links), object_]

    readings = list(_readings(words))
    if predicates is None:  # then a "not" can only be meant as one
        readings.sort(key=lambda rule: not rule.negated)
    for rule in readings:
        subject, predicate, object_ = (names.find(said) for _, said, names in parts(rule))
        if subject and predicate and object_:
            return Rule(subject, predicate, object_, rule.negated)
    likeliest = max(readings, key=lambda r: sum(names.fit(said) for _, said, names in parts(r)))
    kind, said, names = next(part for part in parts(likeliest) if not part[2].find(part[1]))
    nearest = ", ".join(map(repr, names.nearest(said)[:3]))
    raise InputError(f"the rule {text!r}: there is no {kind} {said!r}. The nearest are {nearest}.")


def _plain(text: str) -> str:
    """Also without the marks of "<person, ride, bike>"."""
    return plain_name(re.sub("[<>,]", " ", text))


def _readings(words: list[str]) -> Iterator[Rule]:
    """Longest predicate first. A predicate may itself start with "not", and then goes first."""
    for start, stop in sorted(combinations(range(1, len(words)), 2), key=lambda s: s[0] - s[1]):
        subject, middle, object_ = map(" ".join, (words[:start], words[start:stop], words[stop:]))
        yield Rule(subject, middle, object_)
        if negated := _NEGATED.fullmatch(middle):
            yield Rule(subject, negated[1], object_, negated=True)


class _Names:
    """Known names, under any spelling that has the same `key`."""

    def __init__(self, names: Sequence[str] | None, key: Callable[[str], Hashable]) -> None:
        self._key, self._takes_any = key, names is None
        self._by_key = {key(name): name for name in reversed(names or ()) if name}

    def find(self, said: str) -> str | None:
        return said if self._takes_any else self._by_key.get(self._key(said))

    def nearest(self, said: str) -> list[str]:
        return sorted(self._by_key.values(), key=lambda name: -_likeness(said, name))

    def fit(self, said: str) -> float:
        if self.find(said):
            return 1
        return max((_likeness(said, name) for name in self._by_key.values()), default=0)


def _likeness(said: str, name: str) -> float:
    return SequenceMatcher(None, said, _plain(name)).ratio()
