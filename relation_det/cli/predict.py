"""Find the scene graphs of photos, videos or live video; write tables, alerts and a page."""

import argparse
from pathlib import Path

from relation_det.inference.settings import FPS, MODES
from relation_det.utils.errors import InputError
from relation_det.utils.memory import reuse_freed_memory
from relation_det.weights.names import STARTER_FAST

SOME_FILES_SKIPPED = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="photos, videos and folders; or one annotation file, registered dataset, camera's "
        "number or stream's address",
    )
    add("--output", required=True, type=Path, metavar="DIR", help="the folder for the results")
    add(
        "--weights",
        metavar="FILE",
        help="a checkpoint, an exported .onnx file, starter (the default) or starter-fast (the "
        "default for live video)",
    )
    add("--device", help="cpu, cuda, ... (default: a GPU if there is one)")
    own = parser.add_argument_group("your own boxes or detector")
    add = own.add_mutually_exclusive_group().add_argument
    add(
        "--boxes",
        metavar="FILE",
        help="an annotation file, COCO results, a YOLO folder or MOT rows",
    )
    add("--detector", metavar="D", help="a hub name, a transformers folder or a Detectron2 config")
    add = own.add_argument
    add("--mode", type=str.lower, choices=MODES, help="sgcls lets the model name the boxes")
    add("--classes", type=class_names, metavar="A,B,...", help="to look for, or to name numbers by")
    add("--detector-weights", metavar="FILE", help="for a Detectron2 config")
    add("--detector-min-score", type=float, metavar="S", help="default: 0.5; if prompted, 0.2")
    holds = parser.add_argument_group("what a graph holds")
    add = holds.add_mutually_exclusive_group().add_argument
    add(
        "--precision",
        type=float,
        metavar="P",
        help="the share of relations that should be right, from 0 to 1 (default: the best F1's)",
    )
    add("--min-score", type=float, metavar="S", help="a least score, in the place of a precision")
    add = holds.add_argument
    add("--max-relations", type=int, metavar="N", help="only the best N of those")
    add = parser.add_argument_group("alerts").add_argument
    add(
        "--alert",
        action="append",
        default=[],
        metavar="RULE",
        help='such as "person ride bike" or "person not wear helmet"; may be repeated',
    )
    add("--alert-seconds", type=float, default=0, metavar="S", help="the least duration, in video")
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
        "--no-pictures", action="store_true", help="only JSON and CSV: no pictures, video or page"
    )
    drawing("--attention", action="store_true", help="attention maps of each photo's best relation")
    add("--label-studio", action="store_true", help="the photos' graphs as pre-annotations")


def frame_rate(text: str) -> float | None:
    return None if text.lower() == "all" else float(text)


def class_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def run(args: argparse.Namespace) -> int | None:
    from relation_det.inference.given_boxes import with_boxes
    from relation_det.inference.inputs import common_folder, find_inputs
    from relation_det.inference.settings import check_settings

    # Mistakes that need no model are reported before the seconds that PyTorch takes to load.
    names = "short_side", "min_score", "max_relations", "fps", "detector_min_score", "mode"
    settings = {name: getattr(args, name) for name in (*names, "precision")}
    check_settings(**settings)
    if args.alert_seconds and not args.alert:
        raise InputError("--alert-seconds needs --alert.")
    inputs = find_inputs(args.inputs)
    if args.boxes:
        inputs = with_boxes(inputs, args.boxes, args.classes)
        settings["mode"] = args.mode or MODES[0]
    elif not args.detector and (args.mode or args.classes):
        raise InputError("--mode and --classes need --boxes or --detector.")

    from relation_det import Predictor
    from relation_det.workflows.predict import predict

    # Labelled pictures are there to be scored, and scores must not depend on the hardware.
    labelled = bool(inputs.dataset and any(one["relations"] for one in inputs.dataset.records))
    settings |= {"float32": args.float32, "mixed_precision": not labelled, "compile": args.compile}
    settings |= {name: getattr(args, name) for name in ("detector", "classes", "detector_weights")}
    reuse_freed_memory()
    summary = predict(
        Predictor(
            args.weights or (STARTER_FAST if inputs.is_live else None), args.device, **settings
        ),
        inputs,
        args.output,
        pictures=not args.no_pictures,
        attention=args.attention,
        label_studio=args.label_studio,
        alerts=args.alert,
        alert_seconds=args.alert_seconds,
    )
    print(summary)
    if args.label_studio:
        root = common_folder(inputs.clips).parent
        print(f"Start Label Studio with LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}")
    return SOME_FILES_SKIPPED if summary.skipped else None
