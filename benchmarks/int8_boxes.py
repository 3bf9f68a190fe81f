"""What int8 and bfloat16 cost a full-size one-stage model: python -m benchmarks.int8_boxes

No weights are trained to the papers' configs. With DETR's, the single-decoder config gives DETR's
detections, through the ResNet, encoder and decoder that DDS has too. This prints their recall of
the true boxes of COCO's classes in vrd_test. int8 is calibrated on vrd_train.
"""

import argparse
import copy

import torch
from tabulate import tabulate

from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.data.mapper import given_boxes, prepare_record
from relation_det.data.vocabulary import Vocabulary
from relation_det.export.samples import CALIBRATION_PICTURES
from relation_det.modeling.boxes import from_corners, iou
from relation_det.modeling.hardware import mixed_precision_type
from relation_det.modeling.int8 import calibrate_int8, use_int8
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.utils.memory import reuse_freed_memory
from relation_det.weights.class_names import COCO_CLASSES

LEAST_SCORE, LEAST_IOU = 0.5, 0.5


def hits_and_detections(outputs, boxes, classes) -> torch.Tensor:
    scores, found = outputs["object_class"][-1, 0].softmax(-1)[:, :-1].max(-1)
    sure = scores >= LEAST_SCORE
    fits = iou(boxes[:, None], outputs["object_box"][-1, 0]) >= LEAST_IOU
    return torch.stack([(fits & sure & (classes[:, None] == found)).any(1).sum(), sure.sum()])


def compare(short_side: int) -> list[list]:
    settings = ["MODEL.DEVICE", "cpu", "INPUT.MIN_SIZE_TEST", short_side]
    cfg = load_config("hico/qpic_R_50.yaml", settings)
    training, test = load_dataset("vrd_train"), load_dataset("vrd_test")
    names = [name for name in COCO_CLASSES if name]
    plain = build_relation_model(cfg, Vocabulary(names, ["any"], list(range(len(names))), [1]))
    initialize(plain, cfg.MODEL.WEIGHTS)
    quantised = copy.deepcopy(plain.eval().requires_grad_(False))
    records = training.records[:CALIBRATION_PICTURES]
    calibrate_int8(quantised, [prepare_record(cfg, record) for record in records])
    use_int8(quantised)
    routes = {"float32": plain, "int8": quantised}
    if mixed_precision_type(plain.device):
        routes["bfloat16"] = plain

    known = [names.index(name) if name in names else -1 for name in test.thing_classes]
    counts, total = dict.fromkeys(routes, 0), 0
    for record in test.records:
        sample, truth = prepare_record(cfg, record), given_boxes(record, test.thing_classes)
        classes = torch.tensor([known[one["category_id"]] for one in record["annotations"]])
        size = torch.tensor([sample["width"], sample["height"]] * 2)
        boxes = from_corners(torch.as_tensor(truth["detections"].boxes) / size)
        total += int((classes >= 0).sum())
        for route, model in routes.items():
            with torch.autocast("cpu", enabled=route == "bfloat16"):
                outputs = model.run_network([sample])
            counts[route] += hits_and_detections(outputs, boxes, classes)
    return [
        [short_side, route, total, 100 * int(hits) / total, int(detections)]
        for route, (hits, detections) in counts.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short-side", type=int, nargs="+", default=[800, 256])
    reuse_freed_memory()
    rows = [row for side in parser.parse_args().short_side for row in compare(side)]
    headers = ["Short side", "Precision", "True boxes", "Recall", "Detections"]
    print(tabulate(rows, headers, "github", floatfmt=".1f"))
