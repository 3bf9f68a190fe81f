"""The user's pictures that int8 is calibrated on, and those that show what it cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from relation_det.inference.inputs import Clip, Frame, find_inputs
from relation_det.utils.errors import InputError
from relation_det.utils.files import AnyPath

CALIBRATION_PICTURES = 12
SCORED_PICTURES = 100


class Samples:
    """From a folder, a video or a dataset; spread over the whole of it, and the same each time."""

    def __init__(self, source: AnyPath) -> None:
        inputs = find_inputs([source])
        if inputs.is_live:
            raise InputError("--int8 needs photos or a recording, not live video.")
        self.name, self.dataset = inputs.dataset_name, inputs.dataset
        chosen = _spread(inputs.clips, CALIBRATION_PICTURES)
        each = -(-CALIBRATION_PICTURES // len(chosen))
        read = [one for clip in chosen for one in _frames_of(clip, each)]
        self.pictures: list[np.ndarray] = [one.rgb for one in read if isinstance(one, Frame)]
        if not self.pictures:
            raise InputError(f"--int8 found no picture that can be read. {read[0]}")
        labelled = [one for one in inputs.clips if any(r["relations"] for r in one.records)]
        others = [one for one in labelled if one not in chosen]
        # Those that it was calibrated on are left out, where they can be spared.
        self.labelled = _up_to(others if len(others) >= SCORED_PICTURES else labelled)


def _spread[T](items: Sequence[T], count: int) -> list[T]:
    count = min(count, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def _frames_of(clip: Clip, count: int) -> Iterator[Frame | InputError]:
    if clip.records:
        return replace(clip, records=_spread(clip.records, count)).read(None)
    step = max(clip.count_frames(None) // count, 1)
    return islice(replace(clip, frames=range(1, 2**62, step)).read(None), count)


def _up_to(clips: list[Clip]) -> list[Clip]:
    """About SCORED_PICTURES frames. A video's stay together, for its temporal state."""
    frames = sum(len(clip.records) for clip in clips)
    chosen = _spread(clips, max(len(clips) * SCORED_PICTURES // max(frames, 1), 1))
    return [replace(clip, records=clip.records[:SCORED_PICTURES]) for clip in chosen]
