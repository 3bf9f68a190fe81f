#!/usr/bin/env python
"""Make a trained model one of the starter's two: all but its frozen backbone, in float16."""

import argparse
from pathlib import Path

import msgspec

from relation_det.data.catalog import load_dataset
from relation_det.weights.names import STARTER, STARTER_FOR_BOXES
from relation_det.weights.provenance import STARTER_ORIGIN, Provenance, starter_origin
from relation_det.weights.sources import read_trained
from relation_det.weights.starter import TRAINED_PARTS


def stems(dataset: str) -> set[str]:
    return {
        Path(one["file_name"]).stem for one in load_dataset(dataset).records if one["relations"]
    }


def pack(weights: Path, photos: str, labels: str | None) -> None:
    checkpoint, origin = read_trained(weights), msgspec.structs.asdict(starter_origin())
    learnt = {"photos": stems(photos), "fingerprints": checkpoint.provenance.photos}
    learnt["labels"] = stems(labels) if labels else set()
    origin |= {key: sorted({*origin[key], *values}) for key, values in learnt.items()}
    STARTER_ORIGIN.write_bytes(msgspec.json.encode(origin) + b"\n")

    for_boxes = checkpoint.config["MODEL"]["RELATION"]["GIVEN_BOXES"]["ENABLED"]
    target = TRAINED_PARTS[STARTER_FOR_BOXES if for_boxes else STARTER]
    trained = checkpoint.weights.items()
    checkpoint.weights = {k: v.half() for k, v in trained if not k.startswith("backbone.")}
    # `read_starter` fills these in, from the files beside the weights.
    checkpoint.provenance, checkpoint.calibration = Provenance(), {}
    checkpoint.save(target)
    print(f"Wrote {target}: {target.stat().st_size / 1e6:.1f} MB. Now run calibrate_starter.py.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="model_final.pth of a finetune config")
    parser.add_argument("photos", help="its DATASETS.TRAIN")
    parser.add_argument("labels", nargs="?", help="its LABELS_WITHOUT_PHOTOS")
    pack(**vars(parser.parse_args()))
