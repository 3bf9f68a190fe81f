"""Time us and a peer in turn, from file to result: python -m benchmarks.speed"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.speed import ours, peers
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.timing import Job, apart, in_turn, measure_machine

BASE, DDS, PST = "hico/qpic_R_50.yaml", "vrd/dds_R_50.yaml", "vrd/pst_R_50.yaml"
DETR, DEFORMABLE = "DETR", "Deformable DETR"


class Case(NamedTuple):
    our_job: Callable[[str, Inputs], Job]
    model: str
    peer_job: Callable[[str, Inputs], Job]
    peer: str
    is_command: bool = False  # a new process each time, so its start-up counts


def command(model: str, source: str) -> Case:
    jobs = [partial(side.command, source=source) for side in (ours, peers)]
    return Case(jobs[0], model, jobs[1], DETR, is_command=True)


CASES = {
    "base-predict": Case(ours.predict, BASE, peers.predict, DETR),
    "dds-predict": Case(ours.predict, DDS, peers.predict, DETR),
    "pst-predict": Case(ours.predict, PST, peers.predict, DEFORMABLE),
    "dds-train": Case(ours.train_step, DDS, peers.train_step, DETR),
    "pst-train": Case(ours.train_step, PST, peers.train_step, DEFORMABLE),
    "dds-onnx": Case(ours.predict_in_onnx, DDS, peers.predict, DETR),
    "dds-folder": command(DDS, "photos"),
    "dds-video": command(DDS, "video"),
    "starter-first-result": command(ours.STARTER, "photo"),
}
# Where the hardware lacks bfloat16, these time its emulation, which says nothing.
BF16_CASES = {
    f"{name}-bf16-peer": CASES[name]._replace(peer_job=partial(peers.predict, autocast=True))
    for name in ("dds-predict", "pst-predict")
}


def run_case(case: Case, inputs: Inputs, rounds: int, rate: float) -> list[str]:
    if case.our_job is not ours.train_step:
        apart(partial(ours.write_model, case.model, inputs, case.our_job is ours.predict_in_onnx))
    makers = [partial(case.our_job, case.model, inputs), partial(case.peer_job, case.peer, inputs)]
    in_torch = case.our_job in (ours.predict, ours.train_step)
    own, peer = both = in_turn(makers, rounds, warm_up=not case.is_command, count_first=in_torch)
    return [
        *(f"{median(times):.2f} ({min(times):.2f}-{max(times):.2f})" for times, *_ in both),
        f"{median(peer.seconds) / median(own.seconds):.2f}x",
        f"{own.peak_gigabytes:.1f} / {peer.peak_gigabytes:.1f}",
        f"{own.operations / median(own.seconds) / rate:.0%}" if in_torch else "",
    ]


def main(cases: list[str] | None, short_side: list[int], rounds: int) -> None:
    machine, rate = apart(measure_machine)
    cases = cases or [*CASES, *(BF16_CASES if "bfloat16" in machine else [])]
    print(f"{machine}\nMedian (range) of {rounds}\n")
    print("| Case | Peer | Short side | Ours, s | Peer, s | Ratio | Peak GB | Of matrix rate |")
    print("|---" * 8 + "|", flush=True)
    with TemporaryDirectory() as folder:
        for side in short_side:
            inputs = Inputs(Path(folder), side)
            inputs.write()
            for name in cases:
                case = (CASES | BF16_CASES)[name]
                cells = [name, case.peer, str(side), *run_case(case, inputs, rounds, rate)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES | BF16_CASES)
    parser.add_argument("--short-side", type=int, nargs="+", default=[800, 256])
    parser.add_argument("--rounds", type=int, default=3)
    main(**vars(parser.parse_args()))
