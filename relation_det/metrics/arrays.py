"""Small array idioms that the readers and the matcher share."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import starmap
from operator import attrgetter, iconcat
from struct import Struct
from typing import Any

import numpy as np

Array = np.ndarray


def to_array(values: Sequence[Any], code: str) -> Array:
    """Python ints (`code` "q") or floats ("d") as an array. Twice as fast as `np.array`."""
    return np.frombuffer(Struct(f"{len(values)}{code}").pack(*values), code)


def column(records: Sequence[Any], field: str, code: str = "q") -> Array:
    return to_array(list(map(attrgetter(field), records)), code)


def equal_lists(lists: Iterable[Sequence[float]], length: int) -> Array:
    """Lists of floats of one length, end to end."""
    return np.frombuffer(b"".join(starmap(Struct(f"{length}d").pack, lists)))


def flatten(lists: Iterable[Sequence[Any]], code: str) -> Array:
    values: list[Any] = reduce(iconcat, lists, [])
    if code == "q":
        with suppress(ValueError):  # Ids nearly always fit a byte, and that is three times as fast.
            return np.frombuffer(bytearray(values), np.uint8).astype(np.int64)
    return to_array(values, code)


def corner_boxes(boxes: Iterable[Sequence[float]]) -> Array:
    """(n, 4) x1, y1, x2, y2, from [x, y, width, height]."""
    corners = flatten(boxes, "d").reshape(-1, 4).copy()
    corners[:, 2] += corners[:, 0]
    corners[:, 3] += corners[:, 1]
    return corners


class Index:
    """Finds integers among `known` ones: by a table if they are small, else by search."""

    def __init__(self, known: Array):
        self._table = None
        highest = known.max(initial=0)
        if known.min(initial=0) >= 0 and highest < 2**20 + 4 * len(known):
            # Counted from 1, so that untouched memory means "absent", as do the two ends.
            self._table = np.zeros(highest + 3, np.int32)
            self._table[known + 1] = np.arange(1, len(known) + 1)
        else:
            self._order = np.argsort(known)
            self._sorted = known[self._order]

    def __call__(self, wanted: Array) -> Array:
        """A position of each in `known`; -1 if it is not there."""
        if self._table is not None:
            return np.subtract(self._table.take(wanted + 1, mode="clip"), 1, dtype=np.int64)
        found = np.minimum(np.searchsorted(self._sorted, wanted), len(self._sorted) - 1)
        return np.where(self._sorted[found] == wanted, self._order[found], -1)


def ranges(starts: Array, counts: Array) -> Array:
    """`arange(start, start + count)` for each start and count, end to end."""
    offsets = (starts + counts - counts.cumsum()).repeat(counts)
    return np.arange(len(offsets)) + offsets


def place_in_run(keys: Array) -> Array:
    """For sorted, non-negative keys: 0, 1, 2... starting again at each new key."""
    counts = np.bincount(keys)
    return ranges(np.zeros_like(counts), counts)


def first_of_each(keys: Array) -> Array:
    """The position where each distinct key first appears."""
    return np.unique(keys, return_index=True)[1]


def best_first(scores: Array, groups: Array) -> Array:
    """`np.lexsort((-scores, groups))`, ten times faster, for float64 scores and groups from 0.

    The group, the score's leading bits and the position are packed into one integer, which NumPy
    sorts with SIMD. Only the scores that those bits cannot tell apart are sorted again in full.
    """
    position_bits = len(scores).bit_length()
    score_bits = 63 - position_bits - int(groups.max(initial=0)).bit_length()
    keys = scores.view(np.int64) & (2**63 - 1)  # Without their sign, floats sort as integers.
    keys >>= 63 - score_bits
    np.subtract(((groups.astype(np.int64) + 1) << score_bits) - 1, keys, out=keys)
    keys <<= position_bits
    keys |= np.arange(len(scores))
    keys.sort()
    order = keys & (2**position_bits - 1)
    keys >>= position_bits
    is_tied = np.zeros(len(scores), bool)
    is_tied[1:] = keys[1:] == keys[:-1]
    is_tied[:-1] |= is_tied[1:]
    tied = order[is_tied]
    order[is_tied] = tied[np.lexsort((-scores[tied], keys[is_tied]))]
    return order


def find_runs(keys: Array, sorted_keys: Array) -> tuple[Array, Array]:
    """Where the run of each key starts in `sorted_keys`, and its length."""
    starts = np.searchsorted(sorted_keys, keys)
    return starts, np.searchsorted(sorted_keys, keys, side="right") - starts
