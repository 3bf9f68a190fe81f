"""Detectron2's usual prediction script. The lines marked "ours" are all that it needs.

python examples/stock_detectron2.py output/config.yaml output/model_final.pth photo.jpg
"""

import argparse

import cv2
import torch
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor

from relation_det import add_relation_config  # ours

parser = argparse.ArgumentParser(description=__doc__)
for name in "config", "weights", "photo":
    parser.add_argument(name)
args = parser.parse_args()

cfg = get_cfg()
add_relation_config(cfg)  # ours
cfg.merge_from_file(args.config, allow_unsafe=False)
cfg.MODEL.WEIGHTS = args.weights
cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
predictor = DefaultPredictor(cfg)

outputs = predictor(cv2.imread(args.photo))
graph = outputs["graph"]  # ours
print(graph)
