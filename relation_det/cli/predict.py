"""Find the scene graphs of photos and videos, and write a page to look at them."""

import argparse
from pathlib import Path

from relation_det.inference.settings import FPS, MAX_RELATIONS, SCORE_FLOOR, SHARE_OF_BEST_SCORE

SOME_FILES_SKIPPED = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="photos, videos and folders; or one annotation file or registered dataset",
    )
    add("--output", required=True, type=Path, metavar="DIR", help="the folder for the results")
    add("--weights", metavar="FILE", help="a checkpoint (default: the starter model)")
    add("--device", help="cpu, cuda, ... (default: a GPU if there is one)")
    add = parser.add_argument_group("what a graph holds").add_argument
    add(
        "--min-score",
        type=float,
        metavar="S",
        help=f"default: {SHARE_OF_BEST_SCORE} of each picture's best, and at least {SCORE_FLOOR}",
    )
    add(
        "--max-relations", type=int, default=MAX_RELATIONS, metavar="N", help="default: %(default)s"
    )
    add = parser.add_argument_group("speed").add_argument
    add(
        "--fps",
        type=frame_rate,
        default=FPS,
        help="frames to use of each second of a video file, or 'all' (default: %(default)g)",
    )
    add("--short-side", type=int, metavar="PIXELS", help="resize to this; smaller is faster")
    add("--float32", action="store_true", help="no lower precision, even where it is faster")
    add("--compile", action="store_true", help="torch.compile, for long runs; needs a C++ compiler")
    outputs = parser.add_argument_group("more or less output")
    add = outputs.add_argument
    drawing = outputs.add_mutually_exclusive_group().add_argument
    drawing(
        "--no-pictures", action="store_true", help="write only JSON: no pictures, video or page"
    )
    drawing("--attention", action="store_true", help="attention maps of each photo's best relation")
    add("--label-studio", action="store_true", help="the photos' graphs as pre-annotations")


def frame_rate(text: str) -> float | None:
    return None if text.lower() == "all" else float(text)


def run(args: argparse.Namespace) -> int | None:
    from relation_det.inference.inputs import common_folder, find_inputs
    from relation_det.inference.settings import check_settings

    # Mistakes that need no model are reported before the seconds that PyTorch takes to load.
    names = "short_side", "min_score", "max_relations", "fps"
    settings = {name: getattr(args, name) for name in names}
    check_settings(**settings)
    inputs = find_inputs(args.inputs)

    from relation_det import Predictor
    from relation_det.workflows.predict import predict

    # Labelled pictures are there to be scored, and scores must not depend on the hardware.
    labelled = bool(inputs.dataset and any(one["relations"] for one in inputs.dataset.records))
    settings |= {"float32": args.float32 or labelled, "compile": args.compile}
    summary = predict(
        Predictor(args.weights, args.device, **settings),
        inputs,
        args.output,
        pictures=not args.no_pictures,
        attention=args.attention,
        label_studio=args.label_studio,
    )
    print(summary)
    if args.label_studio:
        root = common_folder(inputs.clips).parent
        print(f"Start Label Studio with LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}")
    return SOME_FILES_SKIPPED if summary.skipped else None
