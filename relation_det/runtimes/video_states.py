"""The one way that DDS's temporal state gets from a frame to the next."""

from collections.abc import Iterable, Sequence
from typing import Any


class VideoStates:
    """Each slot of a batch plays videos end to end. A sample's `starts_clip` resets its slot."""

    def __init__(self) -> None:
        self.by_slot: dict[int, Any] = {}

    def attach(self, batch: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """The samples, each with the `state` that the frame before it left, or None."""
        return [
            {**sample, "state": None if sample["starts_clip"] else self.by_slot.get(slot)}
            for slot, sample in enumerate(batch)
        ]

    def keep(self, slots: Iterable[int], states: Iterable[Any] | None) -> None:
        if states is not None:
            self.by_slot.update(zip(slots, states, strict=True))
