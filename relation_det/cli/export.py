"""Write a trained model as ONNX or safetensors."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights", metavar="FILE", help="a checkpoint (default: the starter model)"
    )
    parser.add_argument("--output", required=True, metavar="FILE", help="*.onnx or *.safetensors")


def run(args: argparse.Namespace) -> None:
    from relation_det.inference.export import export

    print("Exporting. ONNX takes a minute or more.", flush=True)
    export(args.weights, args.output)
    print(f"Wrote {args.output}")
