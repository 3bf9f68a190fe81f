"""Pictures of coloured blocks, and a stand-in model that finds them exactly.

With it a test knows where every box must land, which a network with random weights cannot give.
"""

import json
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from detectron2.config import get_cfg
from detectron2.structures import Boxes, Instances
from PIL import Image

from relation_det.structures import Detections, Relations
from relation_det.weights.provenance import Provenance

RED, GREEN, BLUE = (220, 20, 20), (20, 220, 20), (20, 20, 220)
RED_BOX, BLUE_BOX = (10, 10, 50, 40), (100, 60, 150, 110)


def vocabulary(
    things=("red", "green", "blue"), predicates=("left of", "above"), reversed_=(), seen=()
):
    return SimpleNamespace(
        thing_classes=list(things),
        predicate_classes=list(predicates),
        thing_ids=[10 * (at + 1) for at in range(len(things))],
        predicate_ids=[7 + at for at in range(len(predicates))],
        predicate_groups=[],
        triplet_counts=list(seen),
        reversed_predicates=list(reversed_),
    )


def make_pairs(rows, size=(100, 100)):
    """Rows are (subject class, subject box, object class, object box, predicate scores)."""
    subjects, subject_boxes, objects, object_boxes, scores = (
        zip(*rows, strict=True) if rows else [()] * 5
    )
    return Instances(
        size,
        subject_boxes=Boxes(torch.tensor(subject_boxes).reshape(-1, 4)),
        object_boxes=Boxes(torch.tensor(object_boxes).reshape(-1, 4)),
        subject_classes=torch.tensor(subjects, dtype=torch.long),
        object_classes=torch.tensor(objects, dtype=torch.long),
        subject_scores=torch.ones(len(rows)),
        object_scores=torch.ones(len(rows)),
        predicate_scores=torch.tensor(scores) if rows else torch.zeros(0, 2),
    )


def paint(width=160, height=120, **blocks):
    """A white picture with blocks such as red=(x1, y1, x2, y2)."""
    picture = np.full((height, width, 3), 255, np.uint8)
    for name, (x1, y1, x2, y2) in blocks.items():
        picture[y1:y2, x1:x2] = {"red": RED, "green": GREEN, "blue": BLUE}[name]
    return picture


def write_video(path, frames, fps=10, rotation=0):
    """A video without loss. `rotation` is the angle that a player turns it by, anticlockwise."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264rgb", fps, {"qp": "0", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "rgb24"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def calibration(best=0.5, **factors):
    """Curves under which a score is its own precision; for these predicates, times a factor."""

    def curve(factor):
        return [(step / 100 - 1e-6) / factor for step in range(1, round(100 * min(factor, 1)) + 1)]

    falling = [1 - step / 100 for step in range(101)]
    by_predicate = {name.replace("_", " "): curve(factor) for name, factor in factors.items()}
    curves = {"images": 9, "by_predicate": by_predicate, "pooled": curve(1), "best": best}
    return {"detected": curves | {"recalls": falling, "kept": falling}}


class BlockModel:
    """Says that a block is "left of" (0.9) or "above" (0.2) another, wherever that is so."""

    def __init__(self):
        self.vocabulary = vocabulary()
        self.cfg = get_cfg()
        self.cfg.merge_from_list(
            ["INPUT.MIN_SIZE_TEST", 120, "INPUT.MAX_SIZE_TEST", 480, "INPUT.FORMAT", "RGB"]
        )
        self.inputs, self.provenance, self.device = [], Provenance(), torch.device("cpu")
        self.calibration = calibration()

    def require_mode(self, has_boxes):
        assert not has_boxes

    def predict(self, batch):
        [given] = batch
        self.inputs.append(given)
        image = given["image"].float()
        scale = [given["width"] / image.shape[2], given["height"] / image.shape[1]] * 2
        blocks = {}
        for colour in range(3):
            down, across = torch.where(2 * image[colour] - image.sum(0) + image[colour] > 200)
            if len(down):
                box = [across.min(), down.min(), across.max() + 1, down.max() + 1]
                blocks[colour] = (np.array(box) * scale).tolist()
        rows = [
            (s, a, o, b, [0.9 * (a[2] < b[0]), 0.2 * (a[3] < b[1])])
            for (s, a), (o, b) in permutations(blocks.items(), 2)
        ]
        pairs = make_pairs(rows, (given["height"], given["width"]))
        names, state = self.vocabulary.thing_classes, (given["state"] or 0) + 1
        boxes = np.array(list(blocks.values())).reshape(-1, 4)
        detected = Detections(boxes, np.ones(len(blocks)), np.array(list(blocks), int), names)
        return [replace(Relations.from_instances(pairs, names), detected=detected)], [state]


def scene_graph_file(path, images, relations=(), things=("blue", "red", "green")):
    """Ground truth with ids unlike the model's. A relation is (image id, subject class, subject
    box, predicate, object class, object box)."""
    predicates = ["above", "Left_Of"]
    boxes, links = [], []
    for image, subject, subject_box, predicate, object_, object_box in relations:
        for name, (x1, y1, x2, y2) in (subject, subject_box), (object_, object_box):
            box = {"category_id": things.index(name), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            boxes.append({"id": len(boxes), "image_id": image, **box})
        ends = {"subject_id": len(boxes) - 2, "object_id": len(boxes) - 1}
        link = {"id": len(links), "image_id": image, "predicate_id": predicates.index(predicate)}
        links.append(link | ends)
    content = {
        "categories": [{"id": at, "name": name} for at, name in enumerate(things)],
        "rel_categories": [{"id": at, "name": name} for at, name in enumerate(predicates)],
        "images": [{"width": 160, "height": 120, **image} for image in images],
        "annotations": boxes,
        "rel_annotations": links,
    }
    path.write_text(json.dumps(content))
    return path


def save(path, picture=None, **options):
    """Writes a picture; by default, one where red is left of and above blue."""
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = paint(red=RED_BOX, blue=BLUE_BOX) if picture is None else picture
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path, **options)
    return path


def passing_block(count):
    """Frames in which red moves right, until it is no longer left of blue (from frame 9)."""
    return [paint(red=(10 * at, 10, 10 * at + 25, 40), blue=BLUE_BOX) for at in range(count)]


@pytest.fixture
def blocks(monkeypatch):
    """Makes every `Predictor` use the stand-in model, and gives that model."""
    model = BlockModel()
    monkeypatch.setattr("relation_det.modeling.load_model", lambda weights, device: model)
    return model
