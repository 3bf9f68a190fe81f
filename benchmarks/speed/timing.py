"""Jobs that take turns, each in a process of its own."""

import math
import multiprocessing
import platform
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

Job = Callable[[], object]
_FORK = multiprocessing.get_context("fork")  # of a parent that has not imported torch
_job: Job  # of a worker process


class Timing(NamedTuple):
    seconds: list[float]
    peak_gigabytes: float
    operations: int  # floating-point, in matrix products and convolutions; 0 if not counted


def _prepare(make: Callable[[], Job], warm_up: bool) -> None:
    global _job
    _job = make()
    if warm_up:
        _job()


def _time() -> float:
    start = time.perf_counter()
    _job()
    return time.perf_counter() - start


def _peak_gigabytes() -> float:
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return max(resource.getrusage(who).ru_maxrss for who in whose) / 2**20


def _count_operations() -> int:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    def products(query, key):
        return 2 * math.prod(query) * key[-2]

    # The counter knows only the GPU's fused attention.
    ops = torch.ops.aten
    attention = {
        ops._scaled_dot_product_flash_attention_for_cpu: lambda *a, **_: 2 * products(*a[:2]),
        ops._scaled_dot_product_flash_attention_for_cpu_backward: (
            lambda *a, **_: 5 * products(*a[1:3])
        ),
    }
    with FlopCounterMode(display=False, custom_mapping=attention) as counter:
        _job()
    return counter.get_total_flops()


def apart(function: Callable):
    with ProcessPoolExecutor(1, _FORK) as worker:
        return worker.submit(function).result()


def in_turn(
    makers: list[Callable[[], Job]], rounds: int, warm_up: bool, count_first: bool
) -> list[Timing]:
    """No job warms or fills another's memory."""
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, _FORK)) for _ in makers]
        for worker, make in zip(workers, makers, strict=True):
            worker.submit(_prepare, make, warm_up).result()
        turns = [[worker.submit(_time).result() for worker in workers] for _ in range(rounds)]
        timings = [
            Timing(list(seconds), worker.submit(_peak_gigabytes).result(), 0)
            for worker, seconds in zip(workers, zip(*turns, strict=True), strict=True)
        ]
        if count_first:
            operations = workers[0].submit(_count_operations).result()
            timings[0] = timings[0]._replace(operations=operations)
    return timings


def measure_machine() -> tuple[str, float]:
    """Its description, and the operations a second of a matrix product in the default precision."""
    import torch

    from relation_det.modeling.hardware import mixed_precision_type

    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    name = (
        torch.cuda.get_device_name() if device.type == "cuda" else (cpus or [platform.machine()])[0]
    )
    dtype = mixed_precision_type(device) or torch.float32
    matrix, seconds = torch.randn(2048, 2048, device=device, dtype=dtype), []
    for _ in range(10):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    rate = 2 * 2048**3 / min(seconds)
    threads = f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    return f"{name}, {threads}, {rate / 1e9:.0f} GFLOP/s in a matrix product of {dtype}", rate
