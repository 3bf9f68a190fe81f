"""Jobs that take turns, each in a process of its own."""

import multiprocessing
import platform
import re
import resource
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

Job = Callable[[], object]
WARM_UP_SECONDS = 1.0
_FORK = multiprocessing.get_context("fork")  # of a parent that has not imported torch
_job: Job  # of a worker process


class Timing(NamedTuple):
    seconds: list[float]
    peak_gigabytes: float  # on a GPU, of its tensors


def _prepare(make: Callable[[], Job]) -> None:
    global _job
    _job = make()


def _warm_up(device: str) -> None:
    """A short job needs several calls to settle, after a first that loads its kernels."""
    if _time(device) < WARM_UP_SECONDS or device != "cpu":
        end = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < end:
            _time(device)


def _time(device: str) -> float:
    start = time.perf_counter()
    _job()
    if device != "cpu":
        import torch

        torch.accelerator.synchronize(device)
    return time.perf_counter() - start


def _peak_gigabytes(device: str) -> float:
    if device != "cpu":
        import torch

        return torch.accelerator.max_memory_allocated(device) / 2**30
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return max(resource.getrusage(who).ru_maxrss for who in whose) / 2**20


def apart(function: Callable, *arguments):
    with ProcessPoolExecutor(1, _FORK) as worker:
        return worker.submit(function, *arguments).result()


def in_turn(makers: Mapping[str, Callable[[], Job]], rounds: int, device: str) -> dict[str, Timing]:
    """No job warms or fills another's memory."""
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, _FORK)) for _ in makers]
        for worker, make in zip(workers, makers.values(), strict=True):
            worker.submit(_prepare, make).result()
            worker.submit(_warm_up, device).result()
        turns = [[one.submit(_time, device).result() for one in workers] for _ in range(rounds)]
        peaks = [one.submit(_peak_gigabytes, device).result() for one in workers]
    timings = map(Timing, map(list, zip(*turns, strict=True)), peaks)
    return dict(zip(makers, timings, strict=True))


def describe_machine(device: str) -> tuple[str, str]:
    """A line about it, and the name of its fastest floating-point type."""
    import torch
    import transformers

    from relation_det.modeling.hardware import mixed_precision_type

    if device == "cpu":
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = f"{(names or [platform.machine()])[0]} ({torch.backends.cpu.get_cpu_capability()})"
    else:
        name = torch.cuda.get_device_name(device)
    dtype = str(mixed_precision_type(torch.device(device)) or torch.float32).removeprefix("torch.")
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    return f"{name}, {torch.get_num_threads()} threads, {dtype}, {versions}", dtype
