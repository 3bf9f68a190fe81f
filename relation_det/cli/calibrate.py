"""Measure a model's precision by threshold on labelled photos, so that --precision works."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "datasets", nargs="+", metavar="DATASET", help="labelled photos that it has not learnt from"
    )
    add("--weights", required=True, metavar="FILE", help="a checkpoint")
    add("--output", required=True, metavar="FILE", help="for the same model, with its curves")
    add("--device", help="cpu, cuda, ... (default: a GPU if there is one)")


def run(args: argparse.Namespace) -> None:
    from relation_det.engine.calibration import calibrate
    from relation_det.utils.output_folder import output_file

    folder, name = output_file(args.output)
    model = calibrate(args.weights, args.datasets, args.device)
    with folder.open(name) as file:
        model.checkpoint().write(file, folder.path / name)
    print(f"Wrote {args.output}")
