"""Taking some rows of a stored weight, such as those of known classes."""

from collections.abc import Sequence

from torch import Tensor


def with_rows(own: Tensor, stored: Tensor, rows: Sequence[int | None]) -> Tensor:
    """`own`, with each row taken from `stored` where `rows` names one."""
    if own.shape[1:] != stored.shape[1:]:
        return stored  # for the caller to refuse
    merged = own.clone()
    for index, row in enumerate(rows):
        if row is not None:
            merged[index] = stored[row]
    return merged


def first_queries(own: Tensor, stored: Tensor) -> Tensor:
    """Queries (roles, M, D), the first of which come from `stored` (1 or roles, N, D)."""
    rows = range(min(own.shape[1], stored.shape[1]))
    stored = stored.expand(own.shape[0], -1, -1) if len(stored) == 1 else stored
    return with_rows(own.transpose(0, 1), stored.transpose(0, 1), rows).transpose(0, 1)
