"""Show a dataset's counts, class balance, problems and samples."""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", help="a dataset's name, such as vrd_test, or an annotation file")
    add("--output", type=Path, metavar="DIR", help="write a page, all problems and samples here")
    add("--samples", type=int, default=12, metavar="N", help="pictures to draw (default 12)")
    add("--decode", action="store_true", help="decode every picture, to find files cut short")
    add("--json", action="store_true", help="print the whole summary as JSON")
    add("--check", action="store_true", help="exit with status 1 if a problem would stop training")


def run(args: argparse.Namespace) -> int:
    from relation_det.workflows.inspect import inspect_dataset
    from relation_det.workflows.inspect_summary import summary_text

    summary = inspect_dataset(args.dataset, args.output, args.samples, args.decode)
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        print(summary_text(summary))
        if args.output:
            print(f"\nAll of it, with samples: {args.output / 'inspection.html'}")
        else:
            print("\nAdd --output DIR for the full lists and pictures of samples.")
    return int(args.check and any(kind["fatal"] for kind in summary["problems"]))
