"""The newest frame of a camera or a network stream, for as long as it is wanted."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import av
import numpy as np

from relation_det.data.video import VideoFrame, open_video, pixels_of
from relation_det.utils.errors import InputError

SCHEMES = "rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "udp", "tcp"
TIMEOUT_SECONDS = 10.0
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 10.0
# Nothing that a server sends can make FFmpeg read a file.
_OPTIONS = {
    "protocol_whitelist": ",".join([*SCHEMES, "rtp", "tls", "crypto"]),
    "analyzeduration": "1000000",  # microseconds; the first frame waits for this
}
_ENCRYPTED = "https", "rtsps", "rtmps"

type _Pixels = Callable[[], np.ndarray]


@dataclass
class LiveSource:
    """Only `name` may be shown: an address can hold a password in any part but its host."""

    name: str
    address: str | int = field(repr=False)
    started: float = 0.0  # when its first frame came, by the wall clock

    def clock(self, seconds: float) -> str:
        """The local time of a frame."""
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.started + seconds))

    @classmethod
    def of(cls, source: object) -> "LiveSource | None":
        """For a camera's number or a stream's address; None for anything else."""
        text = str(source)
        if re.fullmatch("[0-9]{1,2}", text) and (source != text or not os.path.lexists(text)):
            return None if isinstance(source, os.PathLike) else cls(f"camera {text}", int(text))
        # One slash too, which is what a `Path` leaves of two.
        if not (found := re.fullmatch(r"\s*(\w{3,}):/+(.*?)\s*", text, re.DOTALL)):
            return None
        scheme, rest = found[1].lower(), found[2]
        if scheme not in SCHEMES:
            raise InputError(f"a stream's address starts with one of {', '.join(SCHEMES)}.")
        authority = re.split("[/?#]", rest)[0]
        # With an "@" further on, what looks like the host may be a part of the password.
        host = "..." if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
        return cls(f"{scheme}://{host}", f"{scheme}://{rest}")


def read_live(source: LiveSource, fps: float | None = None) -> Iterator[VideoFrame | InputError]:
    """At most `fps` frames a second, each the newest when it is asked for. It never ends.

    Each time that the source drops, there is an error in the place of a frame. One that cannot be
    opened at all raises it.
    """
    with closing(_Receiver(source)) as receiver:
        while True:
            item = receiver.take()
            due = time.monotonic() + (1 / fps if fps else 0)
            yield item
            time.sleep(max(0, due - time.monotonic()))


class _Receiver:
    """A thread that decodes every frame as it comes, and keeps only the last."""

    def __init__(self, source: LiveSource) -> None:
        self._source, self._changed, self._stopped = source, threading.Event(), threading.Event()
        self._newest: deque[tuple[int, float, _Pixels]] = deque(maxlen=1)
        self._drops: deque[InputError] = deque(maxlen=1)
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def take(self) -> VideoFrame | InputError:
        while True:
            self._changed.clear()
            if self._drops:
                return self._drops.pop()
            if self._newest:
                number, seconds, pixels = self._newest.pop()
                return VideoFrame(number, seconds, pixels())
            if self._failure:
                raise self._failure
            self._changed.wait(0.2)  # so that Ctrl-C is noticed on every system

    def close(self) -> None:
        self._stopped.set()
        self._thread.join(1)  # it may be waiting for a server that is silent

    def _run(self) -> None:
        try:
            self._receive()
        except Exception as error:
            self._failure = error
            self._changed.set()

    def _receive(self) -> None:
        name, address = self._source.name, self._source.address
        number, start, pause = 0, 0.0, FIRST_RETRY_SECONDS
        while not self._stopped.is_set():
            before, reason = number, "it ended"
            frames = _camera(address) if isinstance(address, int) else _stream(address, name)
            try:
                with closing(frames):
                    for pixels in frames:
                        if self._stopped.is_set():
                            return
                        if (number := number + 1) == 1:
                            start, self._source.started = time.monotonic(), time.time()
                        self._newest.append((number, time.monotonic() - start, pixels))
                        self._changed.set()
            except (av.FFmpegError, OSError) as error:
                reason = error.strerror or "no answer"  # its other text holds the address
            if not number:
                raise InputError(f"{name} gives no video ({reason}). {_advice(address)}")
            if number > before:
                pause = FIRST_RETRY_SECONDS
                self._newest.clear()
                self._drops.append(InputError(f"{name} dropped ({reason}). Trying again."))
                self._changed.set()
            self._stopped.wait(pause)
            pause = min(2 * pause, LAST_RETRY_SECONDS)


def _advice(address: str | int) -> str:
    if isinstance(address, int):
        return "Check that it is plugged in, and that no other program uses it."
    certificate = " and its certificate" * address.startswith(_ENCRYPTED)
    return f"Check the address{certificate}. In a password, write / as %2F, ? as %3F and # as %23."


def _camera(number: int) -> Generator[_Pixels]:
    import cv2

    camera = cv2.VideoCapture(number)
    try:
        while (bgr := camera.read()[1]) is not None:
            yield partial(cv2.cvtColor, bgr, cv2.COLOR_BGR2RGB)
    finally:
        camera.release()
    raise OSError(0, "no picture")


def _stream(address: str, name: str) -> Generator[_Pixels]:
    options = _OPTIONS | ({"tls_verify": "1"} if address.startswith(_ENCRYPTED) else {})
    options |= {"rtsp_flags": "prefer_tcp"} if address.startswith("rtsp") else {}
    with open_video(address, name, options, TIMEOUT_SECONDS) as (container, stream):
        stream.codec_context.thread_type = "SLICE"  # a thread for each frame would delay them
        # These come faster than they play.
        is_paced, began = bool(container.duration) or container.format.name == "hls", None
        for packet in container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:  # a packet was lost
                continue
            for frame in frames:
                if is_paced and frame.time is not None:
                    now = time.monotonic()
                    if began is None or abs(began + frame.time - now) > TIMEOUT_SECONDS:
                        began = now - frame.time
                    time.sleep(max(0, began + frame.time - now))
                yield pixels_of(frame, stream)
