"""Small array idioms that the readers and the matcher share."""

from collections.abc import Sequence
from functools import reduce
from operator import attrgetter, iconcat
from struct import pack
from typing import Any

import numpy as np

Array = np.ndarray


def to_array(values: Sequence[Any], code: str) -> Array:
    """Python ints (`code` "q") or floats ("d") as an array. Twice as fast as `np.array`."""
    return np.frombuffer(pack(f"{len(values)}{code}", *values), code)


def column(records: Sequence[Any], field: str, code: str = "q") -> Array:
    return to_array(list(map(attrgetter(field), records)), code)


def flat_column(records: Sequence[Any], field: str, code: str) -> Array:
    """The lists in one field of the records, end to end."""
    return to_array(reduce(iconcat, map(attrgetter(field), records), []), code)


def positions(known: Array, wanted: Array) -> Array:
    """Where each wanted integer stands in `known`, whose values are distinct; -1 if nowhere."""
    if not len(known):
        return np.full(len(wanted), -1)
    low, high = int(known.min()), int(known.max())
    if 0 <= low <= high < 2**16 + 4 * len(known):
        table = np.full(high + 2, -1)
        table[known] = np.arange(len(known))
        return table[wanted.clip(-1, high + 1)]
    order = np.argsort(known)
    found = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    return np.where(known[found] == wanted, found, -1)


def ranges(starts: Array, counts: Array) -> Array:
    """`arange(start, start + count)` for each start and count, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def place_in_run(keys: Array) -> Array:
    """For sorted, non-negative keys: 0, 1, 2... starting again at each new key."""
    counts = np.bincount(keys)
    return ranges(np.zeros_like(counts), counts)


def first_of_each(keys: Array) -> Array:
    """The position where each distinct key first appears."""
    return np.unique(keys, return_index=True)[1]


def best_first(scores: Array, groups: Array) -> Array:
    """The order by group, then by falling score, then by position.

    Equal to `np.lexsort((-scores, groups))`, but on NumPy's SIMD and radix sorts, which are
    several times faster than its stable sort of floats.
    """
    order = np.argsort(-scores)
    ranked = scores[order]
    is_new = ranked[1:] != ranked[:-1]
    if not is_new.all():
        bits = len(order).bit_length()
        order[1:] |= np.cumsum(is_new) << bits
        order.sort()
        order &= (1 << bits) - 1
    small_groups = groups.astype(np.min_scalar_type(groups.max(initial=0)))
    return order[np.argsort(small_groups[order], kind="stable")]


def corner_boxes(records: Sequence[Any], field: str) -> Array:
    """(records, 4) x1, y1, x2, y2, from the [x, y, width, height] in a field."""
    x, y, width, height = flat_column(records, field, "d").reshape(-1, 4).T
    return np.stack([x, y, x + width, y + height], axis=1)


def find_runs(keys: Array, sorted_keys: Array) -> tuple[Array, Array]:
    """Where the run of each key starts in `sorted_keys`, and its length."""
    starts = np.searchsorted(sorted_keys, keys)
    return starts, np.searchsorted(sorted_keys, keys, side="right") - starts
