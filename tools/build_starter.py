#!/usr/bin/env python
"""Train the models that ship with the package, and write them into it. See docs/starter.md.

A run that was stopped goes on where it was.
"""

import argparse
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import torch

from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.data.preprocessing import Preprocessing
from relation_det.data.writer import write_scene_graph
from relation_det.engine.calibration import calibrate
from relation_det.engine.prior_training import train_pair_prior
from relation_det.export.samples import Samples
from relation_det.modeling import load_model
from relation_det.modeling.int8 import calibrate_int8
from relation_det.modeling.name_embedder import NameEmbedder
from relation_det.postprocess.precision import kind_of
from relation_det.weights.names import STARTER, STARTER_FAST, STARTER_FOR_BOXES
from relation_det.weights.pair_prior import PRIORS_TEXT_ENCODER, write_pair_prior
from relation_det.weights.provenance import STARTER_ORIGIN, Provenance, starter_origin
from relation_det.weights.sources import read_trained
from relation_det.weights.starter import CURVES, INT8_SCALES, TRAINED_PARTS

PRIOR = "pair-prior"
OURS = "MODEL.RELATION."


def recipe(name: str, labels: str, folder: Path) -> tuple[str, dict[str, Any]]:
    """The config, and what differs from it."""
    if name == STARTER_FOR_BOXES:
        without_photos = {OURS + "GIVEN_BOXES.LABELS_WITHOUT_PHOTOS": labels}
        return "finetune/given_boxes_from_scratch.yaml", without_photos
    if name == STARTER:
        return "finetune/pst_R_50.yaml", {
            OURS + "TRAIN.EPOCHS": 12,
            OURS + "RARE_PREDICATE_SHARE": 0.015,
        }
    return "finetune/pst_R_50.yaml", {
        "MODEL.WEIGHTS": folder / STARTER / "model_final.pth",
        "INPUT.MIN_SIZE_TEST": 260,
        "INPUT.MAX_SIZE_TEST": 360,
        OURS + "SEEDING.PROPOSALS": 40,
        OURS + "SEEDING.ENTITIES": 28,
        OURS + "NUM_QUERIES": 64,
        OURS + "TRAIN.EPOCHS": 6,
        "SOLVER.BASE_LR": 0.0007,
    }


def split_photos(folder: Path) -> list[str]:
    """VRD's test set as two files: the photos that the starter learns from, and all others."""
    vrd, own = load_dataset("vrd_test"), set(starter_origin().photos)
    files = [folder / "photos.json", folder / "held_out.json"]
    for file, is_own in zip(files, (True, False), strict=True):
        records = [one for one in vrd.records if (Path(one["file_name"]).stem in own) == is_own]
        write_scene_graph(replace(vrd, records=records), file)
    return list(map(str, files))


def remember(**learnt: Any) -> None:
    """So that no model that comes from these is scored on what they learnt."""
    origin = json.loads(STARTER_ORIGIN.read_bytes())
    origin |= {key: sorted({*origin[key], *values}) for key, values in learnt.items()}
    STARTER_ORIGIN.write_bytes(msgspec.json.encode(origin) + b"\n")


def stems(dataset: str) -> set[str]:
    records = load_dataset(dataset).records
    return {Path(one["file_name"]).stem for one in records if one["relations"]}


def build_prior(labels: str) -> None:
    torch.manual_seed(0)
    dataset = load_dataset(labels)
    prior = train_pair_prior(dataset, NameEmbedder(PRIORS_TEXT_ENCODER))
    write_pair_prior(prior.state_dict(), dataset.predicate_classes)
    remember(labels=stems(labels))


def train(name: str, photos: str, labels: str, folder: Path) -> Path:
    config, settings = recipe(name, labels, folder)
    settings |= {"DATASETS.TRAIN": photos, "OUTPUT_DIR": folder / name}
    words = [str(word) for pair in settings.items() for word in pair]
    if status := main(["train", "--config-file", config, "--resume", *words]):
        raise SystemExit(status)
    return folder / name / "model_final.pth"


def pack(name: str, weights: Path, photos: str) -> None:
    """All but the frozen backbone, in float16."""
    checkpoint = read_trained(weights)
    remember(photos=stems(photos), fingerprints=checkpoint.provenance.photos)
    trained = checkpoint.weights.items()
    checkpoint.weights = {k: v.half() for k, v in trained if not k.startswith("backbone.")}
    # `read_starter` fills these in, from the files beside the weights.
    checkpoint.provenance, checkpoint.calibration = Provenance(), {}
    checkpoint.save(TRAINED_PARTS[name])


def measure_int8_scales(photos: str) -> None:
    model = load_model(STARTER_FAST, "cpu")
    pictures = map(Preprocessing.of_config(model.cfg), Samples(photos).pictures)
    samples = ({"image": torch.from_numpy(one).permute(2, 0, 1)} for one in pictures)
    calibrate_int8(model, samples, prefix="backbone.")
    INT8_SCALES.write_text(json.dumps(model.calibration["int8"], separators=(",", ":")) + "\n")


def measure_curves(name: str, held_out: str) -> None:
    kind = kind_of(boxes_are_given=name == STARTER_FOR_BOXES)  # the only one that it is used for
    measured = {
        "weights": hashlib.sha256(TRAINED_PARTS[name].read_bytes()).hexdigest(),
        "calibration": {kind: calibrate(name, [held_out]).calibration[kind]},
    }
    CURVES.write_text(json.dumps(json.loads(CURVES.read_bytes()) | {name: measured}) + "\n")


def build(
    parts: list[str], photos: str | None, held_out: str | None, labels: str, output: Path
) -> None:
    output.mkdir(parents=True, exist_ok=True)
    if photos is None or held_out is None:
        photos, held_out = split_photos(output)
    if PRIOR in parts:
        build_prior(labels)
    for name in filter(parts.__contains__, TRAINED_PARTS):
        pack(name, train(name, photos, labels, output), photos)
        if name == STARTER_FAST:
            measure_int8_scales(photos)
        measure_curves(name, held_out)
        print(f"Wrote {name}: {TRAINED_PARTS[name].stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [PRIOR, *TRAINED_PARTS]
    parser.add_argument("--parts", nargs="+", choices=everything, default=everything)
    parser.add_argument("--photos", help="to train on; by default the starter's, from vrd_test")
    parser.add_argument("--held-out", help="for the precision curves; by default the rest of it")
    parser.add_argument("--labels", default="vrd_train", help="whose photos are not looked at")
    parser.add_argument("--output", type=Path, default=Path("output/starter"))
    arguments = parser.parse_args()
    if (arguments.photos is None) != (arguments.held_out is None):
        parser.error("give both --photos and --held-out, or neither")
    build(**vars(arguments))
