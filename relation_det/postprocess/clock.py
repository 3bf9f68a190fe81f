"""Time in a video, for rules that must hold at any frame rate."""

STEP_SECONDS = 0.2
GAP_STEPS = 2.01  # the longest gap that is bridged, and a little for rounding


class Clock:
    """Counts steps. A step is a frame; or where frames come faster, `STEP_SECONDS` of them."""

    def __init__(self) -> None:
        self.steps, self.seconds, self.frames = 0.0, 0.0, 0

    def advance(self, time: float | None) -> float:
        """To the next frame, which is at `time` seconds. Frames without one are a step apart."""
        seconds = self.frames * STEP_SECONDS if time is None else time
        passed = (seconds - self.seconds) / STEP_SECONDS
        self.steps += passed if self.frames and 0 < passed < 1 else 1
        self.seconds, self.frames = seconds, self.frames + 1
        return self.steps
