"""Stopping at a moment of our choice."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def on_signals(numbers: Iterable[int], action: Callable[[int], object]) -> Iterator[None]:
    """Within the block, these signals only call `action` with their number."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = numbers if in_main_thread else ()
    before = {number: signal.signal(number, lambda got, _: action(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
