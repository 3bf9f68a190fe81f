"""Frames of a video file, upright, in constant memory."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from relation_det.metrics.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv"}
)
MAX_FRAME_MEGAPIXELS = 150
# FFmpeg also opens playlists, which make it read other files and addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg,gif"


class VideoInfo(NamedTuple):
    """The upright size; and the rate and length that the file states (0 if it does not)."""

    width: int
    height: int
    fps: float
    seconds: float
    frames: int


class VideoFrame(NamedTuple):
    number: int  # Among all the video's frames, from 1.
    seconds: float  # Since the first frame.
    rgb: np.ndarray  # (height, width, 3) uint8, upright.


def video_info(path: str | PathLike[str]) -> VideoInfo:
    with _open(path) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None:
            raise _no_frames(path)
        height, width = _upright(first).shape[:2]
        seconds = (container.duration or 0) / av.time_base
        fps = _rate(stream)
        return VideoInfo(width, height, fps, seconds, stream.frames or round(seconds * fps))


def read_video(path: str | PathLike[str], fps: float | None = None) -> Iterator[VideoFrame]:
    """Every frame; or, with `fps`, the first frame of each 1/fps seconds (none is repeated)."""
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"the frame rate must be above 0, not {fps}.")
    with _open(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        rate = _rate(stream) or 25
        start, seconds, last_slot, number = None, -1 / rate, -1, 0
        for number, frame in enumerate(container.decode(stream), 1):
            start = frame.time if start is None else start
            stated = -1.0 if frame.time is None or start is None else frame.time - start
            # Some containers give no times, or give them out of order.
            seconds = stated if stated > seconds and stated >= 0 else seconds + 1 / rate
            # Matroska rounds times to the millisecond.
            slot = number if fps is None else math.floor((seconds + 1e-3) * fps)
            if slot > last_slot:
                last_slot = slot
                yield VideoFrame(number, seconds, _upright(frame))
        if number == 0:
            raise _no_frames(path)


def read_video_frame(path: str, number: int) -> np.ndarray:
    """The `rgb` of the frame that `read_video` gives this number, decoded from its keyframe."""
    with _open(path) as (container, stream):
        times, keyframes = _timeline(path, Path(path).stat().st_mtime_ns)
        if 1 <= number <= len(times):
            wanted = times[number - 1]
            container.seek(keyframes[max(bisect_right(keyframes, wanted) - 1, 0)], stream=stream)
            for frame in container.decode(stream):
                if frame.pts == wanted:
                    return _upright(frame)
        elif not times:
            for count, frame in enumerate(container.decode(stream), 1):
                if count == number:
                    return _upright(frame)
    raise InputError(f"{path} has no frame {number}. Use the video that was labelled.")


@lru_cache(maxsize=256)
def _timeline(path: str, version: int) -> tuple[list[int], list[int]]:
    """The times of all frames and of the keyframes; empty where seeking is not exact."""
    with _open(path) as (container, stream):
        if not container.format.name.startswith(("mov", "matroska")):
            return [], []
        times, keyframes = [], []
        for packet in container.demux(stream):
            if packet.pts is not None and not packet.is_discard:
                times.append(packet.pts)
            if packet.pts is not None and packet.is_keyframe:
                keyframes.append(packet.pts)
        return (sorted(times), sorted(keyframes)) if keyframes else ([], [])


@contextmanager
def _open(
    path: str | PathLike[str],
) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such video. Check the path.")
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    try:
        # An absolute path, since FFmpeg reads "10:30.mp4" as an address.
        name = str(Path(path).absolute())
        with av.open(name, container_options=options) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise _no_frames(path)
            if (
                stream.codec_context.width * stream.codec_context.height
                > MAX_FRAME_MEGAPIXELS * 1e6
            ):
                raise InputError(f"{path} has frames of over {MAX_FRAME_MEGAPIXELS} megapixels.")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a video we can read ({error.strerror}). Save it as MP4."
        ) from None


def _no_frames(path: str | PathLike[str]) -> InputError:
    return InputError(f"{path} has no video frames that we can decode. Save it as MP4.")


def _rate(stream: av.VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or 0)


def _upright(frame: av.VideoFrame) -> np.ndarray:
    """Phones store portrait video on its side, with the angle to turn it by."""
    rgb = frame.to_ndarray(format="rgb24")
    return np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))
