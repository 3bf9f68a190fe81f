"""Times scoring at the size of VG150's test set: the command, `json.load`, and the accumulator.

    python benchmarks/evaluation_vg.py vg150_test.json

The labels may be any scene-graph JSON, plain or gzipped; its images are repeated to make 26,446.
Each gets 100 rows with a score for every predicate. Exits with 1 if the command takes over half as
long as the parse or needs more memory, or if the accumulator takes 5 s.
"""

import argparse
import gzip
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np
from evaluation import COMMAND, PARSE, apart, columns, measure, report
from msgspec.structs import replace

from relation_det.metrics import Accumulator, ImageRows, schema

IMAGES, ROWS = 26_446, 100


def repeated(labels: Path, count: int) -> schema.SceneGraphFile:
    with (gzip.open if labels.suffix == ".gz" else open)(labels, "rb") as file:
        source = msgspec.json.decode(file.read(), type=schema.SceneGraphFile)
    boxes, relations = by_image(source.annotations), by_image(source.rel_annotations)
    graph = replace(source, images=[], annotations=[], rel_annotations=[], protocol="vg")
    labelled = [image for image in source.images if relations[image.id]]
    for id, image in enumerate(islice(cycle(labelled), count)):
        graph.images.append(replace(image, id=id))
        new = {box.id: at for at, box in enumerate(boxes[image.id], len(graph.annotations))}
        graph.annotations += [replace(box, id=new[box.id], image_id=id) for box in boxes[image.id]]
        graph.rel_annotations += [
            schema.Relation(at, id, new[one.subject_id], new[one.object_id], one.predicate_id)
            for at, one in enumerate(relations[image.id], len(graph.rel_annotations))
        ]
    return graph


def by_image(records):
    grouped = defaultdict(list)
    for record in records:
        grouped[record.image_id].append(record)
    return grouped


def outputs(graph, mode: str):
    """Each image's arguments of `ImageRows`: its true pairs, and then random ones of its boxes."""
    random, ids = np.random.default_rng(0), np.array([one.id for one in graph.rel_categories])
    column = {id: at for at, id in enumerate(ids.tolist())}
    relations = by_image(graph.rel_annotations)
    for image, own in by_image(graph.annotations).items():
        pairs = random.integers(len(own), size=(ROWS, 2))
        scores = random.random((ROWS, len(ids)), np.float32) ** 4
        for row, one in enumerate(relations[image][:ROWS]):
            pairs[row] = one.subject_id - own[0].id, one.object_id - own[0].id
            scores[row, column[one.predicate_id]] += random.random()
        boxes = np.float32([box.bbox for box in own])
        if mode == "sgdet":
            boxes *= random.uniform(0.9, 1.1, boxes.shape)
        entities = boxes, np.array([box.category_id for box in own]), random.random(len(own))
        yield image, *entities, pairs, ids, 0.001 + scores / 2


def write_inputs(folder: Path, labels: Path, count: int, mode: str, layout: str) -> None:
    """Numbers are short, which suits `json.load` best, unless the layout is "full"."""
    graph = repeated(labels, count)
    folder.mkdir(parents=True)
    (folder / "ground_truth.json").write_bytes(msgspec.json.encode(graph))
    with (folder / "predictions.json").open("wb") as file:
        for image, boxes, classes, sure, pairs, ids, scores in outputs(graph, mode):
            if layout != "full":
                boxes, sure, scores = (
                    np.float64(values).round(digits)
                    for values, digits in ((boxes, 2), (sure, 4), (scores, 4))
                )
            order = np.argsort(-scores if layout == "sorted" else 0 * scores, kind="stable")
            entities = list(map(schema.Entity, boxes.tolist(), classes.tolist(), sure.tolist()))
            ends = ([entities[at] for at in role] for role in pairs.T)
            lists = ids[order].tolist(), np.take_along_axis(scores, order, 1).tolist()
            rows = list(map(schema.PredictionRow, [image] * ROWS, *ends, *lists))
            file.write((b"," if image else b"[") + msgspec.json.encode(rows)[1:-1])
        file.write(b"]")


def accumulator_seconds(labels: Path, count: int, mode: str) -> float:
    """From reading the ground truth's text to the figures, without making the arrays."""
    graph = repeated(labels, count)
    with tempfile.NamedTemporaryFile() as file:
        file.write(msgspec.json.encode(graph))
        file.flush()
        images = list(outputs(graph, mode))
        start = time.process_time()
        accumulator = Accumulator("vg", file.name, mode)
        for arguments in images:
            accumulator.add(ImageRows(*arguments))
        accumulator.compute()
        return time.process_time() - start


def compare(labels: Path, count: int, mode: str, layout: str, folder: Path, repeats: int):
    place = folder / f"vg-{count}-{mode}-{layout}"
    if not place.exists():
        apart(write_inputs, place, labels, count, mode, layout)
    files = place / "ground_truth.json", place / "predictions.json"
    options = "--mode", mode, "--ground-truth", files[0], "--predictions", files[1]
    runs = [
        (
            measure(COMMAND, "evaluate", *options),
            measure(PARSE, *files),
            apart(accumulator_seconds, labels, count, mode),
        )
        for _ in range(repeats)
    ]
    ours, parse, arrays = map(min, zip(*runs, strict=True))
    return {
        "mode": mode,
        "layout": layout,
        **columns(files, ours, parse),
        "arrays, s": arrays,
        "met": ours[0] <= parse[0] / 2 and ours[1] < parse[1] and arrays < 5,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("labels", type=Path)
    add("--images", type=int, default=IMAGES)
    add(
        "--cases",
        nargs="+",
        default=["sgdet:short", "sgcls:sorted", "predcls:full"],
        help="MODE:LAYOUT; short scores in the ids' order, sorted best first, or with all digits",
    )
    add("--repeats", type=int, default=1, help="interleaved; the fastest counts")
    add("--keep", type=Path, help="a folder that keeps the inputs for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        rows = [
            compare(args.labels, args.images, *case.split(":"), folder, args.repeats)
            for case in args.cases
        ]
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
