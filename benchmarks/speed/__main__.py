"""Time us and a peer in turn, from file to result: python -m benchmarks.speed"""

import argparse
import multiprocessing
import platform
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tabulate import tabulate

from benchmarks.speed import ours, peers
from benchmarks.speed.inputs import Inputs

BASE, DDS, PST = "hico/qpic_R_50.yaml", "vrd/dds_R_50.yaml", "vrd/pst_R_50.yaml"
DETR, DEFORMABLE = "DETR", "Deformable DETR"
# Name -> our job, our config, the peer's job and the peer.
CASES = {
    "base-predict": (ours.predict, BASE, peers.predict, DETR),
    "dds-predict": (ours.predict, DDS, peers.predict, DETR),
    "pst-predict": (ours.predict, PST, peers.predict, DEFORMABLE),
    "dds-train": (ours.train_step, DDS, peers.train_step, DETR),
    "pst-train": (ours.train_step, PST, peers.train_step, DEFORMABLE),
    "dds-predict-bf16-peer": (ours.predict, DDS, partial(peers.predict, autocast=True), DETR),
    "pst-predict-bf16-peer": (ours.predict, PST, partial(peers.predict, autocast=True), DEFORMABLE),
}

_job: ours.Job  # of a worker process


def _prepare(make: Callable[[], ours.Job]) -> None:
    global _job
    _job = make()
    _job()


def _time() -> tuple[float, float]:
    """Seconds, and the process's peak GB so far."""
    start = time.perf_counter()
    _job()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def in_turn(makers: list[Callable[[], ours.Job]], rounds: int) -> list[list[tuple[float, float]]]:
    """Each job has a process of its own, so that none warms or fills another's memory."""
    fork = multiprocessing.get_context("fork")  # of a parent that has not yet imported torch
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, fork)) for _ in makers]
        for worker, make in zip(workers, makers, strict=True):
            worker.submit(_prepare, make).result()
        results = [[worker.submit(_time).result() for worker in workers] for _ in range(rounds)]
    return list(map(list, zip(*results, strict=True)))


def describe_machine() -> str:
    import torch

    from relation_det.modeling.hardware import mixed_precision_type

    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    name = (
        torch.cuda.get_device_name() if device.type == "cuda" else (cpus or [platform.machine()])[0]
    )
    matrix, seconds = torch.randn(2048, 2048, device=device), []
    for _ in range(5):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return (
        f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, "
        f"{mixed_precision_type(device) or 'float32 only'}, "
        f"{2 * 2048**3 / min(seconds) / 1e9:.0f} GFLOP/s in a float32 matrix product"
    )


def main(cases: list[str], short_side: int, rounds: int) -> None:
    rows = []
    with TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder), short_side)
        inputs.write()
        for case in cases:
            our_job, config, peer_job, peer = CASES[case]
            if our_job is not ours.train_step and not inputs.weights(config).exists():
                in_turn([partial(ours.save_untrained, config, inputs)], rounds=0)
            both = in_turn(
                [partial(our_job, config, inputs), partial(peer_job, peer, inputs)], rounds
            )
            seconds = [[one[0] for one in side] for side in both]
            times = [f"{median(one):.2f} ({min(one):.2f}-{max(one):.2f})" for one in seconds]
            ratio = median(seconds[1]) / median(seconds[0])
            peaks = " / ".join(f"{side[-1][1]:.1f}" for side in both)
            rows.append([case, peer, *times, f"{ratio:.2f}x", peaks])
    print(
        f"{describe_machine()}\n{short_side} x {short_side * 4 // 3}, median (range) of {rounds}\n"
    )
    headers = ["case", "peer", "ours, s", "peer, s", "ratio", "peak GB, ours / peer"]
    print(tabulate(rows, headers, "github"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES)[:5])
    parser.add_argument("--short-side", type=int, default=800)
    parser.add_argument("--rounds", type=int, default=5)
    main(**vars(parser.parse_args()))
