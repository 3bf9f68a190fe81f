"""A picture as a model is shown it, whichever library runs the model."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from PIL import Image

type _Side = Annotated[int, msgspec.Meta(ge=0)]


class Preprocessing(msgspec.Struct, frozen=True):
    channel_order: Literal["RGB", "BGR"]
    short_side: _Side  # 0 means "never resize"
    longest_side: _Side

    @classmethod
    def of_config(cls, cfg: Any) -> "Preprocessing":
        return cls(cfg.INPUT.FORMAT, cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)

    def at(self, short_side: int | None) -> "Preprocessing":
        """With another short side, and the longest in proportion."""
        if short_side is None:
            return self
        scale = short_side / (self.short_side or short_side)
        return Preprocessing(self.channel_order, short_side, round(self.longest_side * scale))

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """(H, W, 3) uint8 in and out, pixel for pixel as Detectron2's `ResizeShortestEdge`."""
        if self.short_side and (size := self._size(*rgb.shape[1::-1])) != rgb.shape[1::-1]:
            rgb = np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR))
        return np.array(rgb[:, :, ::-1] if self.channel_order == "BGR" else rgb, order="C")

    def _size(self, *sides: int) -> tuple[int, int]:
        scale = self.short_side / min(sides)
        scaled = [self.short_side if side == min(sides) else side * scale for side in sides]
        shrink = min(self.longest_side / max(scaled), 1)
        width, height = (max(int(side * shrink + 0.5), 1) for side in scaled)
        return width, height
