"""Time and memory at ten times the usual size: python -m benchmarks.scale [CASE ...]

Each run is a whole command with a tiny model, so that what surrounds the model shows. Memory is
the proportional set size of the command and its workers, read twice a second. Linux only.
"""

import argparse
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.dataset_loading import scene_graph
from relation_det.data.pictures import read_picture
from relation_det.demo.drawing import draw_dataset
from relation_det.inference.settings import FPS
from relation_det.visualization.video import video_writer

TINY = {
    "MODEL.RELATION.HIDDEN_DIM": 32,
    "MODEL.RELATION.FEEDFORWARD_DIM": 32,
    "INPUT.MIN_SIZE_TRAIN": 64,
    "INPUT.MIN_SIZE_TEST": 64,
    "SOLVER.IMS_PER_BATCH": 2,
}


def megabytes(pid):
    total = 0
    with suppress(OSError, IndexError):  # it has just ended
        total += int(re.findall(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(map(megabytes, children)) * 1024
    return total / 1024


def measure(name, *arguments):
    command = [sys.executable, "-m", "relation_det", *map(str, arguments)]
    start, samples = time.perf_counter(), []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            samples.append(megabytes(process.pid))
            time.sleep(0.5)
    if process.returncode:
        sys.exit(f"{name} failed")
    late = median(samples[len(samples) * 7 // 10 : len(samples) * 9 // 10])
    cells = name, f"{time.perf_counter() - start:.0f}", f"{max(samples):,.0f}", f"{late:,.0f}"
    print(f"| {' | '.join(cells)} |", flush=True)


def train(name, data, steps, workers=0):
    output = Path(mkdtemp(dir=data.parent))
    settings = TINY | {"DATASETS.TRAIN": data, "SOLVER.MAX_ITER": steps, "OUTPUT_DIR": output}
    settings["DATALOADER.NUM_WORKERS"] = workers
    words = (word for pair in settings.items() for word in pair)
    measure(name, "train", "--config-file", "quick/dds_video_tiny.yaml", *words)
    return output / "model_final.pth"


def pictures(folder):
    for count, workers in [(40_000, [0]), (400_000, [0, 2, 8])]:
        scene_graph(folder / str(count), count)
        for number in workers:
            name = f"{count:,} pictures, 600 steps, {number} workers"
            train(name, folder / str(count) / "a.json", 600, number)


def steps_and_video(folder):
    data = draw_dataset(folder / "clips", 500, seed=0, video=True)
    for steps in (1_000, 10_000):
        weights = train(f"{steps:,} steps on video", data, steps)
    frames = [read_picture(path) for path in sorted(data.with_name("pictures").iterdir())]
    for minutes in (6, 60):
        video, output = folder / f"{minutes}.mp4", folder / f"{minutes}_minutes"
        with video.open("wb") as file, video_writer(file, FPS) as add:
            for number, frame in enumerate(islice(cycle(frames), minutes * 60 * FPS)):
                add(frame, number / FPS)
        options = "--weights", weights, "--output", output
        measure(f"Predict on {minutes} minutes of video", "predict", video, *options)


CASES = {"pictures": pictures, "steps_and_video": steps_and_video}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    cases = parser.parse_args().cases
    print("| Run | Seconds | Peak MB | MB late in the run |\n|---|---|---|---|")
    with TemporaryDirectory() as temporary:
        for case in cases:
            CASES[case](Path(temporary))
