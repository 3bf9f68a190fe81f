"""The order of frames in training and in scoring. A photo is a clip of one frame."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from relation_det.data.dataset import Record


def find_clips(records: Sequence[Record]) -> list[range]:
    """The positions of each video's frames, and of each photo."""
    videos = [record.get("video_id") for record in records]
    starts = [
        i for i, video in enumerate(videos) if not i or video is None or video != videos[i - 1]
    ]
    return list(map(range, starts, [*starts[1:], len(records)]))


def share_of_clips(clips: Sequence[range], rank: int, ranks: int) -> list[int]:
    """One process's frames for scoring: whole clips, in order, near to an equal share."""
    total = sum(map(len, clips))
    return [index for clip in clips if clip.start * ranks // total == rank for index in clip]


class Draw(NamedTuple):
    """One frame of a training batch."""

    record: int
    clip: int
    seed: int  # for augmentation: the same throughout one showing of a clip
    starts_clip: bool


class BatchSlotSampler:
    """Endless batches that depend on nothing but the seed and the step.

    Each slot of the batch plays clips end to end, one frame a step. So videos of
    any length pack with no padding, and a frame finds its state where the step before left it.
    """

    def __init__(
        self,
        clips: Sequence[range],
        groups: Sequence[int],
        batch_size: int,
        seed: int,
        first_step: int = 0,
        slots: slice = slice(None),
    ) -> None:
        """A batch takes its clips from one of their `groups`; `slots` are those of this process."""
        self.starts = np.array([clip.start for clip in clips])
        self.lengths = np.array([len(clip) for clip in clips])
        self.groups = np.array(groups)
        self.batch_size, self.seed, self.first_step, self.slots = (
            batch_size,
            seed,
            first_step,
            slots,
        )

    def _clips(self) -> Iterator[tuple[int, int]]:
        """(clip, seed), a batch of one group at a time, which saves padding pictures."""
        waiting: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for epoch in count():
            random = np.random.default_rng([self.seed, epoch])
            order = random.permutation(len(self.starts)).tolist()
            for clip, seed in zip(
                order, random.integers(2**32, size=len(order)).tolist(), strict=True
            ):
                group = waiting[int(self.groups[clip])]
                group.append((clip, seed))
                if len(group) == self.batch_size:
                    yield from group
                    group.clear()

    def _frames(self, clip: int, seed: int) -> Iterable[Draw]:
        start = int(self.starts[clip])
        return (Draw(start + n, clip, seed, n == 0) for n in range(self.lengths[clip]))

    def _batches(self) -> Iterator[list[Draw]]:
        clips = self._clips()
        slots: list[deque[Draw]] = [deque() for _ in range(self.batch_size)]
        while True:
            for slot in slots:
                if not slot:
                    slot.extend(self._frames(*next(clips)))
            yield [slot.popleft() for slot in slots][self.slots]

    def __iter__(self) -> Iterator[list[Draw]]:
        return islice(self._batches(), self.first_step, None)
