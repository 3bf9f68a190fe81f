"""Score predictions as a benchmark's own scorer would, and explain the mistakes."""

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
    add(
        "--predictions",
        required=True,
        type=Path,
        nargs="+",
        metavar="FILE",
        help="a JSON list with one row for each pair; a file for each mode",
    )
    add(
        "--mode",
        nargs="+",
        default=["sgdet"],
        help="what the model was given: the picture (sgdet, the default), also the true boxes "
        "(sgcls), or also their classes (predcls)",
    )
    add("--json", action="store_true", help="print one flat JSON object, metric name to percent")
    add("--table", type=Path, metavar="FILE", help="write the figures as .md, .csv or .tex")
    add = parser.add_argument_group("how many are right?").add_argument
    add("--precision", action="store_true", help="precision, recall and F1 by threshold, and AP")
    add("--threshold", type=float, metavar="SCORE", help="give them here, not at the best F1")
    add("--plot", type=Path, metavar="FILE", help="draw them as .png, .svg or .pdf")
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
    from relation_det.workflows.evaluate import evaluate_files, flat_metrics, summary

    reports = evaluate_files(
        args.protocol,
        args.ground_truth,
        args.predictions,
        args.mode,
        output=args.output,
        table=args.table,
        plot=args.plot,
        baseline=args.baseline,
        explain=args.explain,
        box_ap=args.box_ap,
        precision=args.precision or args.plot is not None,
        threshold=args.threshold,
        bootstrap=args.bootstrap,
    )
    if args.json:
        print(json.dumps(flat_metrics(reports), indent=2))
    if text := summary(reports, details_only=args.json):
        print(text, file=sys.stderr if args.json else sys.stdout)
