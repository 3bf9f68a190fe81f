"""Write any dataset as scene-graph JSON."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", help="a dataset's name, such as vrd_test, or an annotation file")
    add("--output", required=True, type=Path, metavar="FILE.json", help="the file to write")


def run(args: argparse.Namespace) -> None:
    from relation_det.workflows.convert import convert_dataset

    records = convert_dataset(args.dataset, args.output).records
    relations = sum(len(record["relations"]) for record in records)
    print(f"Wrote {len(records):,} images and {relations:,} relations to {args.output}")
