"""Write a trained model as ONNX, which predicts without PyTorch, or as safetensors."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--weights", metavar="FILE", help="a checkpoint (default: the starter model)")
    add("--output", required=True, metavar="FILE", help="*.onnx or *.safetensors")
    add(
        "--int8",
        metavar="PHOTOS",
        help="quantise, calibrated on a folder, video or dataset; with labels, print the cost",
    )


def run(args: argparse.Namespace) -> None:
    from relation_det.export.run import export

    print("Exporting.", flush=True)
    export(args.weights, args.output, args.int8)
    print(f"Wrote {args.output}")
