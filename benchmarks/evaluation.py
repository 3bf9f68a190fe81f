"""Times the whole `relation-det evaluate` command against `json.load` of the same two files.

    python benchmarks/evaluation.py --hico instances_test2015.json

Each image has 100 triplets, laid out as rows of 1, 5 or 25 predicates. Exits with 1 if the command
is slower than the parse, needs more memory, or takes over 12 times as long on 10 times the input.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from evaluation_inputs import write_inputs
from tabulate import tabulate

COMMAND = "import sys; from relation_det.cli.main import main; sys.exit(main())"
# `_exit` spares the baseline the time to free what it has parsed.
PARSE = "import json, os, sys; both = [json.load(open(p)) for p in sys.argv[1:]]; os._exit(0)"


def measure(*arguments):
    """CPU seconds and peak MB of a Python process."""
    process = subprocess.Popen([sys.executable, "-c", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def apart(function, *arguments):
    """In another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def columns(files, ours, parse):
    """Of a table's row, from what `measure` gave for the command and for the parse."""
    return {
        "files, MB": sum(path.stat().st_size for path in files) // 2**20,
        "evaluate, s": ours[0],
        "json.load, s": parse[0],
        "evaluate, MB": round(ours[1]),
        "json.load, MB": round(parse[1]),
    }


def report(rows):
    """Prints the table, and returns the exit status."""
    print(tabulate(rows, headers="keys", tablefmt="github", floatfmt=".2f"))
    return int(not all(row["met"] for row in rows))


def compare(protocol, hico, predicates_a_row, folder, repeats):
    def files(fraction):
        place = folder / f"{protocol}-{predicates_a_row}-{fraction}"
        if not place.exists():
            apart(write_inputs, place, hico, fraction, predicates_a_row)
        return place / "ground_truth.json", place / "predictions.json"

    def command(truth, predictions):
        options = "--protocol", protocol, "--ground-truth", truth, "--predictions", predictions
        return measure(COMMAND, "evaluate", *options)

    full, tenth = files(1), files(0.1)
    runs = [(command(*full), measure(PARSE, *full), command(*tenth)) for _ in range(repeats)]
    ours, parse, small = map(min, zip(*runs, strict=True))
    growth = ours[0] / small[0]
    return {
        "protocol": protocol,
        "predicates a row": predicates_a_row,
        **columns(full, ours, parse),
        "time for 10x": growth,
        "met": ours[0] <= parse[0] and ours[1] < parse[1] and growth <= 12,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hico", type=Path, help="HICO-DET's test labels; without, only ag runs")
    parser.add_argument("--protocols", nargs="+", default=["hico", "ag"], choices=["hico", "ag"])
    parser.add_argument("--predicates-a-row", type=int, nargs="+", default=[1, 5, 25])
    parser.add_argument("--repeats", type=int, default=3, help="interleaved; the fastest counts")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for the next run")
    args = parser.parse_args()
    sources = {"hico": args.hico, "ag": None} if args.hico else {"ag": None}
    with tempfile.TemporaryDirectory() as temporary:
        rows = [
            compare(protocol, source, layout, args.keep or Path(temporary), args.repeats)
            for protocol, source in sources.items()
            if protocol in args.protocols
            for layout in args.predicates_a_row
        ]
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
