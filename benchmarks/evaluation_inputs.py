"""Ground truth and noisy predictions at the benchmarks' full size, for `evaluation.py`."""

import gzip
import json
from pathlib import Path

import msgspec
import numpy as np

from relation_det.metrics import schema

TRIPLETS_AN_IMAGE = 100


def scene_graph(images, things, predicates, triplet_categories):
    """`images` holds, for each, a list of (subject box, object box, subject, predicate, object)."""
    graph = schema.SceneGraphFile(
        [schema.Category(at, f"thing {at}") for at in range(things)], predicates, [], [], [], []
    )
    graph.triplet_categories = triplet_categories
    for image, triplets in enumerate(images):
        graph.images.append(schema.Image(image, f"{image:08}.jpg", 640, 480))
        ids = {}
        for subject_box, object_box, subject, predicate, object in triplets:
            ends = [(subject, tuple(subject_box)), (object, tuple(object_box))]
            for end in ends:
                if end not in ids:
                    ids[end] = len(graph.annotations)
                    graph.annotations.append(schema.Annotation(ids[end], image, *end))
            number = len(graph.rel_annotations)
            relation = schema.Relation(number, image, ids[ends[0]], ids[ends[1]], predicate)
            graph.rel_annotations.append(relation)
    return graph


def hico_truth(annotations: Path, fraction: float):
    """From `instances_test2015.json` of github.com/fredzzhang/hicodet, plain or gzipped."""
    with (gzip.open if annotations.suffix == ".gz" else open)(annotations, "rb") as file:
        source = json.load(file)
    person = source["objects"].index("person")

    def box(x1, y1, x2, y2):
        return int(x1 - 1), int(y1 - 1), int(x2 - x1 + 1), int(y2 - y1 + 1)

    images = [
        [
            (box(*human), box(*thing), person, verb, object)
            for human, thing, verb, object in zip(
                entry["boxes_h"], entry["boxes_o"], entry["verb"], entry["object"], strict=True
            )
        ]
        for entry in source["annotation"][: round(fraction * len(source["annotation"]))]
    ]
    verbs = [schema.Predicate(at, name) for at, name in enumerate(source["verbs"])]
    classes = [
        schema.TripletCategory(person, verb, object, at in source["rare"], at % 5 == 0)
        for at, object, verb in source["correspondence"]
    ]
    return scene_graph(images, len(source["objects"]), verbs, classes)


def ag_truth(frames: int):
    """A person and one to four objects a frame, each with a predicate of every group."""
    random = np.random.default_rng(0)
    groups = ["attention"] * 3 + ["spatial"] * 6 + ["contacting"] * 17
    boxes = random.integers(20, 200, (frames, 5, 4)).tolist()
    objects = random.integers(1, 36, (frames, 4)).tolist()
    chosen = random.integers([0, 3, 9], [3, 9, 26], (frames, 4, 3)).tolist()
    images = [
        [
            (boxes[frame][4], boxes[frame][at], 0, predicate, objects[frame][at])
            for at in range(1 + frame % 4)
            for predicate in chosen[frame][at]
        ]
        for frame in range(frames)
    ]
    predicates = [
        schema.Predicate(at, f"verb {at}", group, reversed=group == "spatial")
        for at, group in enumerate(groups)
    ]
    unseen = [schema.TripletCategory(0, at % 26, 1 + at % 35, unseen=True) for at in range(80)]
    return scene_graph(images, 36, predicates, unseen)


def predictions(graph, predicates_a_row: int):
    """Each image's rows: shaken copies of its true pairs, three in ten with another object class.

    The numbers are short, which is the case that suits `json.load` best.
    """
    random = np.random.default_rng(1)
    relations = [[] for _ in graph.images]
    for relation in graph.rel_annotations:
        relations[relation.image_id].append(relation)
    rows, count = TRIPLETS_AN_IMAGE // predicates_a_row, len(graph.rel_categories)
    for image, own in enumerate(relations):
        own = own or graph.rel_annotations[:1]
        picked = [own[at % len(own)] for at in range(rows)]
        ends = [graph.annotations[at] for r in picked for at in (r.subject_id, r.object_id)]
        boxes = np.array([end.bbox for end in ends]) * random.uniform(0.8, 1.2, (2 * rows, 4))
        classes = np.array([end.category_id for end in ends])
        classes[1::2][random.random(rows) < 0.3] = random.integers(len(graph.categories))
        scores = random.random(2 * rows).round(5).tolist()
        entities = list(map(schema.Entity, boxes.astype(int).tolist(), classes.tolist(), scores))
        ids = (
            np.array([r.predicate_id for r in picked])[:, None] + range(predicates_a_row)
        ) % count
        own_scores = random.random(ids.shape).round(4).tolist()
        fields = [image] * rows, entities[::2], entities[1::2], ids.tolist(), own_scores
        yield list(map(schema.PredictionRow, *fields))


def write_inputs(folder: Path, hico: Path | None, fraction: float, predicates_a_row: int) -> None:
    graph = hico_truth(hico, fraction) if hico else ag_truth(round(57_000 * fraction))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ground_truth.json").write_bytes(msgspec.json.encode(graph))
    with (folder / "predictions.json").open("wb") as file:
        for image, rows in enumerate(predictions(graph, predicates_a_row)):
            file.write((b"," if image else b"[") + msgspec.json.encode(rows)[1:-1])
        file.write(b"]")
