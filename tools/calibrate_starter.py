#!/usr/bin/env python
"""Measure the precision curves of the starter's two models, and write them beside their weights."""

import argparse
import hashlib
import json

from relation_det.engine.calibration import calibrate
from relation_det.postprocess.precision import kind_of
from relation_det.weights.names import STARTER_FOR_BOXES
from relation_det.weights.starter import CURVES, TRAINED_PARTS


def measure(name: str, dataset: str) -> dict:
    kind = kind_of(boxes_are_given=name == STARTER_FOR_BOXES)  # the only one that it is used for
    return {
        "weights": hashlib.sha256(TRAINED_PARTS[name].read_bytes()).hexdigest(),
        "calibration": {kind: calibrate(name, [dataset]).calibration[kind]},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="labelled photos of VRD that the starter has not seen")
    dataset = parser.parse_args().dataset
    CURVES.write_text(json.dumps({name: measure(name, dataset) for name in TRAINED_PARTS}) + "\n")
