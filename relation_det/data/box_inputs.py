"""Given boxes and their names as a network takes them, whichever library runs it."""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from relation_det.structures import UNNAMED, Detections
from relation_det.utils.names import plain_name
from relation_det.utils.synonyms import rows_by_name


class NameEmbeddings:
    """Embeds each name once, so that the text encoder is needed only for a name that is new.

    With no encoder, each name gets a random direction of its own.
    """

    def __init__(self, size: int, encode: Callable[[str], np.ndarray] | None) -> None:
        self.size, self._encode = size, encode
        self.known: dict[str, np.ndarray] = {}

    def __call__(self, names: Sequence[str | None]) -> np.ndarray:
        """(names, size), each of length 1; zeros for None."""
        rows = np.zeros((len(names), self.size), np.float32)
        for at, name in enumerate(names):
            if name is not None:
                rows[at] = self._of(plain_name(name))
        return rows

    def _of(self, name: str) -> np.ndarray:
        if name not in self.known:
            found = self._encode(name) if self._encode else self._random(name)
            self.known[name] = found / np.linalg.norm(found)
        return self.known[name]

    def _random(self, name: str) -> np.ndarray:
        return np.random.RandomState(zlib.crc32(name.encode())).randn(self.size)


class BoxInputs(NamedTuple):
    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2, as fractions of the picture
    classes: np.ndarray  # (N,): the model's class, or UNNAMED if it has none of that name
    names: np.ndarray  # (N, size or 0): text embeddings


def box_inputs(
    given: Detections, size: tuple[int, int], known: Sequence[str], embed: NameEmbeddings | None
) -> BoxInputs:
    """For a picture of `size` (height, width). `known` are the model's classes."""
    names = given.names
    rows = iter(rows_by_name([name for name in names if name is not None], known))
    found = [None if name is None else next(rows) for name in names]
    return BoxInputs(
        (given.boxes / (size[::-1] * 2)).astype(np.float32).clip(0, 1),
        np.array([UNNAMED if row is None else row for row in found], np.int64),
        embed(names) if embed else np.zeros((len(names), 0), np.float32),
    )
