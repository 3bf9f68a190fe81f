"""Frames of a video file as a player shows them, in constant memory."""

import math
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from relation_det.data.pictures import MAX_MEGAPIXELS, PICTURE_SUFFIXES, count_frames, read_frames
from relation_det.utils.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv"}
    | {
        ".m2ts",
        ".m2t",
        ".3gp",
        ".3g2",
        ".qt",
        ".flv",
        ".f4v",
        ".ogv",
        ".asf",
        ".vob",
        ".mxf",
        ".dv",
    }
)
# FFmpeg also opens playlists, which make it read other files and addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg,gif,mxf,dv"


type _TimedFrame = tuple[float, Callable[[], np.ndarray]]
"""Seconds, and what gives the pixels: frames that are passed over are never converted."""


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


def is_video(path: Path) -> bool:
    """An animated picture is one too."""
    return path.suffix.lower() in VIDEO_SUFFIXES or count_frames(path) > 1


def video_info(path: str | PathLike[str]) -> VideoInfo:
    if _is_picture(path):
        rgb, shown = next(read_frames(path))
        frames = count_frames(path)
        return VideoInfo(rgb.shape[1], rgb.shape[0], 1 / shown, frames * shown, frames)
    width, height = frame_sizes(path)[0]
    with _open(path) as (container, stream):
        seconds = (container.duration or 0) / av.time_base
        fps = _rate(stream)
        return VideoInfo(width, height, fps, seconds, stream.frames or round(seconds * fps))


def frame_sizes(path: str | PathLike[str]) -> tuple[tuple[int, int], tuple[int, int]]:
    """The upright (width, height): as shown, and in stored pixels, which need not be square."""
    with _open(path) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None:
            raise _no_frames(path)
        shown, stored = (_upright(first, aspect).shape for aspect in (_pixel_aspect(stream), 1))
        return (shown[1], shown[0]), (stored[1], stored[0])


def read_video(
    path: str | PathLike[str], fps: float | None = None, among: Container[int] | None = None
) -> Iterator[VideoFrame]:
    """Every frame; or, with `fps`, the first frame of each 1/fps seconds (none is repeated).

    `among` limits the choice to the frames with these numbers.
    A file that is cut short gives the frames that it has, and then raises `InputError`.
    """
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"the frame rate must be above 0, not {fps}.")
    last_slot = -1
    frames = _animation_frames(path) if _is_picture(path) else _video_frames(path)
    for number, (seconds, pixels) in enumerate(frames, 1):
        # Matroska rounds times to the millisecond.
        slot = number if fps is None else math.floor((seconds + 1e-3) * fps)
        if slot > last_slot and (among is None or number in among):
            last_slot = slot
            yield VideoFrame(number, seconds, pixels())


def _is_picture(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in PICTURE_SUFFIXES


def _animation_frames(path: str | PathLike[str]) -> Iterator[_TimedFrame]:
    seconds = 0.0
    for rgb, shown in read_frames(path):
        yield seconds, partial(np.asarray, rgb)
        seconds += shown


def _video_frames(path: str | PathLike[str]) -> Iterator[_TimedFrame]:
    with _open(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        rate = _rate(stream) or 25
        start, seconds = None, -1 / rate
        for frame in _decode_to_the_end(path, container, stream):
            start = frame.time if start is None else start
            stated = -1.0 if frame.time is None or start is None else frame.time - start
            # Some containers give no times, or give them out of order.
            seconds = stated if stated > seconds and stated >= 0 else seconds + 1 / rate
            yield seconds, pixels_of(frame, stream)
        if seconds < 0:
            raise _no_frames(path)


def _decode_to_the_end(
    path: str | PathLike[str], container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """FFmpeg takes the end of the file for the end of the video, whatever its header says."""
    reached, is_damaged = 0.0, False
    for packet in container.demux():  # sound too, which may last longer than the picture
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            reached = max(reached, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError:
                is_damaged = True
    stated, rate = _stated_seconds(container, stream), _rate(stream) or 25
    if reached < stated - max(min(stated / 10, 1), 2 / rate):
        raise InputError(
            f"{path} is cut short: it ends after {reached:.1f} of its "
            f"{stated:.1f} seconds. Copy it again."
        )
    if is_damaged:
        raise InputError(f"{path} has frames that are damaged. Copy it again.")


def _stated_seconds(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """The length in the header; 0 for formats that have none, where FFmpeg only estimates it."""
    if container.format.name == "avi":  # whose duration FFmpeg scales down to the file's size
        return float(stream.frames * (stream.time_base or 0))
    has_length = container.format.name.startswith(("mov", "matroska", "flv", "asf", "mxf"))
    return (container.duration or 0) / av.time_base if has_length else 0


def read_video_frame(path: str, number: int, size: tuple[int, int] = (0, 0)) -> np.ndarray:
    """The `rgb` of the frame that `read_video` gives this number, decoded from its keyframe.

    If the frame was labelled at the `size` of its stored pixels, those are given.
    """
    with _open(path) as (container, stream):
        aspect = _pixel_aspect(stream)
        if sorted(size) == sorted([stream.codec_context.width, stream.codec_context.height]):
            aspect = 1
        times, keyframes = _timeline(path, Path(path).stat().st_mtime_ns)
        if 1 <= number <= len(times):
            wanted = times[number - 1]
            container.seek(keyframes[max(bisect_right(keyframes, wanted) - 1, 0)], stream=stream)
            for frame in container.decode(stream):
                if frame.pts == wanted:
                    return _upright(frame, aspect)
        elif not times:
            for count, frame in enumerate(container.decode(stream), 1):
                if count == number:
                    return _upright(frame, aspect)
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
        with open_video(name, path, options) as opened:
            yield opened
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a video we can read ({error.strerror}). Save it as MP4."
        ) from None


@contextmanager
def open_video(
    address: str, name: str | PathLike[str], options: dict[str, str], timeout: float | None = None
) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """`name` is for messages, and `options` are FFmpeg's."""
    with av.open(address, container_options=options, timeout=timeout) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise _no_frames(name)
        if stream.codec_context.width * stream.codec_context.height > MAX_MEGAPIXELS * 1e6:
            raise InputError(f"{name} has frames of over {MAX_MEGAPIXELS} megapixels.")
        yield container, stream


def pixels_of(frame: av.VideoFrame, stream: av.VideoStream) -> Callable[[], np.ndarray]:
    """Gives the upright RGB picture when it is called."""
    return partial(_upright, frame, _pixel_aspect(stream))


def _no_frames(path: str | PathLike[str]) -> InputError:
    return InputError(f"{path} has no video frames that we can decode. Save it as MP4.")


def _rate(stream: av.VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or 0)


def _pixel_aspect(stream: av.VideoStream) -> float:
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if 1 / 4 <= aspect <= 4 else 1  # no real format goes beyond


def _upright(frame: av.VideoFrame, pixel_aspect: float) -> np.ndarray:
    """Cameras store video turned or mirrored, with the matrix that undoes it."""
    rgb = frame.to_ndarray(format="rgb24", width=max(round(frame.width * pixel_aspect), 1))
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # A pixel at (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            rgb, a, d = rgb.transpose(1, 0, 2), c, b
        rgb = rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(rgb)
