"""Video state under Detectron2's own loops, which pass nothing from one call to the next."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from relation_det.data.mapper import Sample
from relation_det.modeling.layers.heads import Outputs


class VideoMemory:
    """For frames that come in order, as a test loader gives them."""

    def __init__(self) -> None:
        self._video: Any = None
        self._frame = 0
        self._state: Tensor | None = None

    def with_state(self, sample: Sample) -> Sample:
        video, frame = sample.get("video_id"), sample.get("frame_id", math.inf)
        follows = video is not None and video == self._video and frame > self._frame
        return {"state": self._state if follows else None} | sample

    def keep(self, sample: Sample, state: Tensor) -> None:
        self._video, self._frame, self._state = (
            sample.get("video_id"),
            sample.get("frame_id", 0),
            state,
        )


def with_earlier_states(
    batch: Sequence[Sample], run: Callable[[Sequence[Sample]], Outputs]
) -> list[Sample]:
    """For shuffled frames: each with the `state` that its `earlier_frames` leave."""
    pasts = [sample.get("earlier_frames", []) for sample in batch]
    states: dict[int, Tensor] = {}
    for age in range(max(map(len, pasts)), 0, -1):
        slots = [slot for slot, past in enumerate(pasts) if len(past) >= age]
        with torch.no_grad():
            outputs = run([pasts[slot][-age] | {"state": states.get(slot)} for slot in slots])
        torch.clear_autocast_cache()  # its copies of the weights would pass no gradient
        states = dict(zip(slots, outputs["state"], strict=True))
    return [{"state": states.get(slot)} | sample for slot, sample in enumerate(batch)]
