"""H.264 in MP4, which every browser plays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import BinaryIO

import av
import numpy as np

_TICK = Fraction(1, 1000)
_BT_601 = 6  # what FFmpeg converts RGB with; unless told, browsers assume another matrix


@contextmanager
def video_writer(file: BinaryIO, fps: float) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Gives `add(rgb, seconds)`. Frames keep their own times; the first one sets the size."""
    with av.open(file, "w", format="mp4") as container:
        rate = Fraction(min(max(fps, 0.01), 1000)).limit_denominator(1001)
        options = {"preset": "veryfast", "crf": "24", "bf": "0", "g": "25"}
        stream = container.add_stream("libx264", rate, options)
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace = "yuv420p", _BT_601
        stream.time_base = codec.time_base = _TICK
        last_tick = -1

        def add(rgb: np.ndarray, seconds: float) -> None:
            nonlocal last_tick
            if last_tick < 0:
                codec.height, codec.width = (side + side % 2 for side in rgb.shape[:2])
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            last_tick = max(last_tick + 1, round(seconds / _TICK))
            frame.pts, frame.time_base = last_tick, _TICK
            container.mux(stream.encode(frame))

        yield add
        if last_tick >= 0:
            container.mux(stream.encode())
