#!/usr/bin/env python
"""Measure the int8 scales of starter-fast's frozen backbone, and write them beside its weights."""

import argparse
import json

import torch

from relation_det.data.preprocessing import Preprocessing
from relation_det.export.samples import Samples
from relation_det.modeling import load_model
from relation_det.modeling.int8 import calibrate_int8
from relation_det.weights.names import STARTER_FAST
from relation_det.weights.starter import INT8_SCALES

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder or dataset of everyday photos")
    model = load_model(STARTER_FAST, "cpu")
    pictures = map(Preprocessing.of_config(model.cfg), Samples(parser.parse_args().photos).pictures)
    samples = ({"image": torch.from_numpy(one).permute(2, 0, 1)} for one in pictures)
    calibrate_int8(model, samples, prefix="backbone.")
    INT8_SCALES.write_text(json.dumps(model.calibration["int8"], separators=(",", ":")) + "\n")
