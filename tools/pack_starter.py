#!/usr/bin/env python
"""Make a fine-tuned model the starter model: all but its trunk, in float16."""

import argparse
import json
from pathlib import Path

from relation_det.data.catalog import load_dataset
from relation_det.weights.sources import read_trained
from relation_det.weights.starter import ORIGIN, TRAINED_PART


def pack(weights: Path, dataset: str) -> None:
    checkpoint = read_trained(weights)
    config = checkpoint.config
    records = load_dataset(dataset).records
    origin = {
        "detr": config["MODEL"]["WEIGHTS"],
        "dino": config["MODEL"]["RELATION"]["TRUNK"]["DINO_WEIGHTS"],
        "photos": sorted(Path(record["file_name"]).stem for record in records),
        "fingerprints": checkpoint.provenance.photos,
    }
    ORIGIN.write_text(json.dumps(origin) + "\n")
    trained = checkpoint.weights.items()
    checkpoint.weights = {k: v.half() for k, v in trained if not k.startswith("backbone.")}
    checkpoint.save(TRAINED_PART)
    print(f"Wrote {TRAINED_PART}: {TRAINED_PART.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="model_final.pth of a finetune config")
    parser.add_argument("dataset", help="what it was trained on")
    pack(**vars(parser.parse_args()))
