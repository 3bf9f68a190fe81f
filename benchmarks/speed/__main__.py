"""Time our models and their peers in turn: python -m benchmarks.speed

A tuned peer has our `malloc` setting, and autocast where the hardware has a faster type.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.speed import ours, peers
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.timing import Timing, apart, describe_machine, in_turn

PEERS = {"dds": "DETR", "pst": "Deformable DETR"}
TITLES = {
    "predict": "predict",
    "train": "training step",
    "folder": "command on a folder",
    "video": "command on a video",
}
# What `export --int8` writes, for a CPU.
INT8_ROUTES = {"int8": ".safetensors", "int8 in ONNX": ".onnx"}
RATIOS = {"tuned": "Ratio", "defaults": "To its defaults", "exported": "To it in int8 ONNX"}
COLUMNS = ["Job", "Short side", "Ours, ms", "Tuned peer, ms", *RATIOS.values()]
COLUMNS += ["Peak GB, ours / tuned"]


def measure(model: str, job: str, inputs: Inputs, rounds: int, int8: bool) -> dict[str, Timing]:
    """By our route, of which the default is "", or by the peer's name in `RATIOS`."""
    if job != "train":
        apart(ours.write_model, model, inputs)
    peer = partial(getattr(peers, job), PEERS[model], inputs)
    makers = {"": partial(getattr(ours, job), model, inputs), "tuned": partial(peer, True)}
    if int8 and job == "predict" and inputs.device == "cpu":
        for route, suffix in INT8_ROUTES.items():
            apart(ours.write_int8, model, inputs, suffix)
            makers[route] = partial(ours.predict, model, inputs, suffix)
        apart(peers.write_int8, PEERS[model], inputs)
        makers["exported"] = partial(peers.predict_in_int8, PEERS[model], inputs)
    timings = in_turn(makers, rounds, inputs.device)
    # Afterwards, since three training steps would not fit in memory together.
    return timings | in_turn({"defaults": partial(peer, False)}, rounds, inputs.device)


def rows(title: str, short_side: int, timings: dict[str, Timing]) -> Iterator[list[str]]:
    medians, tuned = {name: median(one.seconds) for name, one in timings.items()}, timings["tuned"]
    for route, own in timings.items():
        if route not in RATIOS:
            yield [
                f"{title}, {route}" if route else title,
                str(short_side),
                *map(_milliseconds, (own, tuned)),
                *(f"{medians[n] / medians[route]:.2f}x" if n in medians else "" for n in RATIOS),
                f"{own.peak_gigabytes:.1f} / {tuned.peak_gigabytes:.1f}",
            ]


def _milliseconds(timing: Timing) -> str:
    return "{:,.0f} ({:,.0f}-{:,.0f})".format(
        *(1000 * pick(timing.seconds) for pick in (median, min, max))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=PEERS, default=list(PEERS))
    add("--jobs", nargs="+", choices=TITLES, default=["predict", "train"])
    add("--short-side", type=int, nargs="+", default=[800, 256])
    add("--rounds", type=int, default=3)
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--batch", type=int, default=1, help="photos in each call or step")
    add("--random-weights", action="store_true", help="download nothing")
    add("--no-int8", action="store_true", help="skip the exports, which take minutes")
    add("--keep", type=Path, help="a folder that keeps the models for the next run")
    args = parser.parse_args()

    machine, precision = apart(describe_machine, args.device)
    print(machine)
    print(f"Median (range) of {args.rounds} calls, at a batch of {args.batch}\n")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    with TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        for job, side, model in product(args.jobs, args.short_side, args.models):
            inputs = Inputs(folder, side, args.device, args.batch, args.random_weights, precision)
            apart(inputs.write)
            timings = measure(model, job, inputs, args.rounds, not args.no_int8)
            for cells in rows(f"{model.upper()}, {TITLES[job]}", side, timings):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
