"""Score predictions as a benchmark's own scorer would, and explain the misses."""

import argparse
import json
import sys
from pathlib import Path

from relation_det.metrics import PROTOCOLS
from relation_det.metrics.analysis import DEFAULT_RESAMPLES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--protocol", help=f"{', '.join(PROTOCOLS)}; needed unless the ground truth names one")
    add("--ground-truth", required=True, help="an annotation file, or a registered dataset's name")
    add("--predictions", required=True, type=Path, help="a JSON list with one row for each pair")
    add("--json", action="store_true", help="print one flat JSON object, metric name to percent")
    add = parser.add_argument_group("why is my score low?").add_argument
    add("--explain", action="store_true", help="per-class tables, and why each relation was missed")
    add("--box-ap", action="store_true", help="COCO's box AP of the subjects and objects")
    add(
        "--bootstrap",
        type=int,
        nargs="?",
        const=DEFAULT_RESAMPLES,
        metavar="N",
        help=f"95%% intervals from N resamples of the images (default {DEFAULT_RESAMPLES})",
    )
    add("--baseline", type=Path, help="other predictions: the difference, with paired intervals")
    add("--output", type=Path, metavar="FILE.json", help="write the figures and all details here")


def run(args: argparse.Namespace) -> None:
    from relation_det.workflows.evaluate import evaluate_files

    report = evaluate_files(
        args.protocol,
        args.ground_truth,
        args.predictions,
        args.output,
        args.baseline,
        explain=args.explain,
        box_ap=args.box_ap,
        bootstrap=args.bootstrap,
    )
    if args.json:
        print(json.dumps(report["metrics"], indent=2))
    if not args.json or report.keys() > {"protocol", "metrics"}:
        from relation_det.metrics.tables import report_text

        print(report_text(report), file=sys.stderr if args.json else sys.stdout)
