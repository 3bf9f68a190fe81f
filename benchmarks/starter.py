"""The starter models beside those of a release: python -m benchmarks.starter RELEASED PHOTOS VIDEO

RELEASED is a checkout of that release, which runs in this environment. Each model has a process of
its own, and they take turns, photo by photo. Exported files are kept in --models for the next run.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

HERE = Path(__file__).parents[1]
BOXES, FRAMES = 20, 30
NAMES = ["person", "shirt", "hat", "table", "car", "tree", "building", "bag", "chair", "sky"]


class Model(NamedTuple):
    name: str
    weights: str
    code: Path = HERE


def serve(weights, output):
    """In a model's process, with only what the release has too: times each job on its input."""
    import numpy as np

    from relation_det import Predictor
    from relation_det.data.pictures import picture_size
    from relation_det.utils.memory import reuse_freed_memory
    from relation_det.workflows.predict import predict

    def with_boxes(photo):
        corners = np.sort(np.random.default_rng(0).random((BOXES, 2, 2)), 1) * picture_size(photo)
        predictor(photo, corners.reshape(-1, 4), (NAMES * BOXES)[:BOXES])

    reuse_freed_memory()  # as the command does
    predictor = Predictor(weights)
    alerts = {"alerts": "person not wear hat"} if "alerts" in signature(predict).parameters else {}
    jobs = {
        "photo": predictor,
        # A release that takes no boxes is timed on finding its own.
        "boxes": with_boxes if "boxes" in signature(predictor).parameters else predictor,
        "video": lambda video: predict(predictor, [video], output, **alerts),
    }
    for line in sys.stdin:
        job, path = json.loads(line)
        start = time.perf_counter()
        jobs[job](path)
        print(time.perf_counter() - start, flush=True)


def environment(model):
    return os.environ | {"PYTHONPATH": str(model.code.absolute())}


def command(model, *arguments):
    """Its seconds. With -P, the working folder's package cannot take the release's place."""
    start, words = time.perf_counter(), [sys.executable, "-P", "-m", "relation_det", *arguments]
    words += ["--weights", model.weights]
    done = subprocess.run(words, env=environment(model), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def exported(folder, photos, wanted):
    for weights, name, options in [
        ("starter", "starter.onnx", []),
        ("starter", "starter-int8.onnx", ["--int8", photos]),
        ("starter-fast", "starter-fast.onnx", []),
        ("starter-fast", "starter-fast-int8.onnx", ["--int8", photos]),
    ]:
        if name in wanted:
            if not (path := folder / name).exists():
                seconds = command(Model(name, weights), "export", "--output", path, *options)
                print(f"Exported {name} in {seconds:.0f} s: {path.stat().st_size / 1e6:.0f} MB")
            yield Model(name, str(path))


def first_frames(video, path):
    from itertools import islice

    from relation_det.data.video import read_video
    from relation_det.inference.settings import FPS
    from relation_det.visualization.video import video_writer

    with path.open("wb") as file, video_writer(file, FPS) as add:
        for number, frame in enumerate(islice(read_video(video, FPS), FRAMES)):
            add(frame.rgb, number / FPS)
    return number + 1


def in_turns(models, turns, scratch):
    """For each model, the seconds of each (job, path)."""
    seconds = {model: [] for model in models}
    with ExitStack() as stack:
        servers = {
            model: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-P", __file__, "--serve", model.weights, scratch / str(at)],
                    env=environment(model),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stack.enter_context((scratch / f"{at}.log").open("w")),
                    text=True,
                )
            )
            for at, model in enumerate(models)
        }
        for job, path in turns:
            for at, (model, server) in enumerate(servers.items()):
                print(json.dumps([job, str(path)]), file=server.stdin, flush=True)
                if not (answer := server.stdout.readline()):
                    sys.exit((scratch / f"{at}.log").read_text())
                seconds[model].append(float(answer))
    return seconds


def main(args, scratch):
    photos = sorted(args.photos.glob("*.jp*g"))[: args.count]
    models = [Model("The released starter", "starter", args.released)]
    models += [Model(name, name) for name in ("starter", "starter-fast")]
    models += exported(args.models or scratch, args.photos, args.files)
    frames = first_frames(args.video, clip := scratch / "clip.mp4")
    warming = [("photo", photos[0]), ("boxes", photos[0])]
    turns = [(job, photo) for job in ("photo", "boxes") for photo in photos]
    seconds = in_turns(models, [*warming, *turns, ("video", clip)], scratch)

    columns = "A photo, s", f"With {BOXES} boxes, s", "Video, frames/s", "One command, s"
    print(f"| Model | {' | '.join(columns)} |\n|{'---|' * 5}")
    released = None
    for model in models:
        *each, video = seconds[model][len(warming) :]
        own, given = sum(each[: len(photos)]), sum(each[len(photos) :])
        arguments = "predict", photos[0], "--output", scratch / "results"
        start = median(command(model, *arguments) for _ in range(args.starts))
        costs = own / len(photos), given / len(photos), video / frames, start
        released = released or costs
        shown = f"{costs[0]:.3f}", f"{costs[1]:.3f}", f"{1 / costs[2]:.1f}", f"{start:.2f}"
        cells = (
            f"{text} ({a / b:.1f}x)" for text, a, b in zip(shown, released, costs, strict=True)
        )
        print(f"| {model.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__" and sys.argv[1:2] == ["--serve"]:
    serve(*sys.argv[2:])
elif __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("released", type=Path, metavar="RELEASED")
    add("photos", type=Path, metavar="PHOTOS", help="a folder of JPEGs")
    add("video", type=Path, metavar="VIDEO")
    add("--count", type=int, default=8, help="photos to time (default: %(default)s)")
    add("--starts", type=int, default=1, help="commands to take the median of")
    add("--models", type=Path, metavar="DIR")
    add(
        "--files",
        nargs="*",
        default=["starter.onnx", "starter-fast-int8.onnx"],
        help="of starter.onnx, starter-int8.onnx, starter-fast.onnx, starter-fast-int8.onnx",
    )
    with TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
