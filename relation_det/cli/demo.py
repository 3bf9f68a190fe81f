"""Draw a small dataset, train PST and DDS on it, score them and draw their results."""

import argparse
from pathlib import Path

from relation_det.utils.memory import reuse_freed_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, default=Path("output/demo"), metavar="DIR")
    parser.add_argument("--video", action="store_true", help="train DDS on drawn clips instead")
    parser.add_argument("--steps", type=int, help="shorten the training, for a first look")


def run(args: argparse.Namespace) -> None:
    from relation_det.demo.run import run_demo

    reuse_freed_memory()
    run_demo(args.output, args.video, args.steps)
