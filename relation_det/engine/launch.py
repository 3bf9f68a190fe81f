"""Several processes: started here or by torchrun, on GPUs (NCCL) or CPUs (gloo)."""

import os
import socket
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from detectron2.utils import comm

from relation_det.utils.errors import InputError
from relation_det.utils.signals import STOP_SIGNALS, on_signals

Job = Callable[[], int]


class Place(NamedTuple):
    """Where a process stands among the others."""

    url: str
    rank: int
    ranks: int
    local_rank: int
    local_ranks: int


def launch(
    job: Job,
    on_gpu: bool,
    processes: int = 1,
    machines: int = 1,
    machine: int = 0,
    url: str = "auto",
) -> int:
    """Run `job` in `processes` processes on this machine. Returns an exit status."""
    if processes < 1 or not 0 <= machine < machines:
        raise InputError("--num-gpus must be at least 1, and --machine-rank below --num-machines.")
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        local = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return _run(job, on_gpu, Place("env://", rank, ranks, *local))
    if processes * machines == 1:
        return job()
    if on_gpu and processes > torch.cuda.device_count():
        raise InputError(
            f"--num-gpus is {processes}; this machine has {torch.cuda.device_count()}."
        )
    if url == "auto":
        if machines > 1:
            raise InputError("several machines need --dist-url tcp://FIRST_MACHINE:PORT.")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            url = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    first = Place(url, machine * processes, machines * processes, 0, processes)
    workers = mp.start_processes(_work, (job, on_gpu, first), processes, join=False)

    def pass_on(number: int) -> None:
        for worker in filter(lambda worker: worker.is_alive(), workers.processes):
            os.kill(worker.pid, number)

    try:
        with on_signals(STOP_SIGNALS, pass_on):
            while not workers.join(grace_period=10):
                pass
    except mp.ProcessExitedException as stopped:
        return stopped.exit_code if stopped.exit_code > 0 else 128 - stopped.exit_code
    return 0


def _work(index: int, job: Job, on_gpu: bool, first: Place) -> None:
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(torch.get_num_threads() // first.local_ranks, 1))
    if status := _run(job, on_gpu, first._replace(rank=first.rank + index, local_rank=index)):
        raise SystemExit(status)


def _run(job: Job, on_gpu: bool, place: Place) -> int:
    if on_gpu:
        torch.cuda.set_device(place.local_rank)
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, place.url, world_size=place.ranks, rank=place.rank)
    try:
        return job()
    finally:
        dist.destroy_process_group()


def on_main_process(action: Callable[[], object]) -> None:
    """The others wait for it, and end with its message if it meets a user's mistake."""
    problem = None
    if comm.is_main_process():
        try:
            action()
        except (InputError, OSError) as error:
            problem = error
    if problem := comm.all_gather(problem)[0]:
        raise problem
