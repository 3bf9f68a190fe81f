"""DDS's central claim, on drawn pictures: do separate branches find more unseen triplets?

Trains the quick DDS config and its single-decoder base without some triplet types, on three seeds.
"""

import argparse
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import mean

from tabulate import tabulate

from relation_det.config.files import load_config
from relation_det.demo.drawing import draw_dataset
from relation_det.demo.scenes import PHOTO_PREDICATES, SHAPES
from relation_det.engine.trainer import RelationTrainer

SINGLE_DECODER = ["SEPARATE_ENCODERS", "SEPARATE_DECODERS", "RELATION_REGION"]
MODELS = {
    "single decoder": [one for key in SINGLE_DECODER for one in (f"MODEL.DDS.{key}", False)],
    "DDS": [],
}
METRICS = ["no/seen/R@10", "no/unseen/R@10", "with/seen/R@10", "with/unseen/R@10"]


def held_out_types() -> set[tuple[str, str, str]]:
    """For each predicate, two pairs of shapes in both orders: 16 of the 100 types."""
    random = Random(0)
    return {
        (subject, predicate, object_)
        for predicate in PHOTO_PREDICATES
        for pair in random.sample(list(combinations(SHAPES, 2)), 2)
        for subject, object_ in (pair, pair[::-1])
    }


def main(output: Path, steps: int) -> None:
    training = draw_dataset(output / "train", 6000, seed=0, left_out=held_out_types())
    test = draw_dataset(output / "test", 600, seed=1, unseen=held_out_types())
    rows = []
    for name, options in MODELS.items():
        runs = []
        for seed in range(3):
            settings = ["DATASETS.TRAIN", str(training), "DATASETS.TEST", str(test), "SEED", seed]
            settings += ["OUTPUT_DIR", output / f"{name} {seed}", "SOLVER.MAX_ITER", steps]
            settings += ["MODEL.RELATION.PROTOCOL", "ag", *options]
            cfg = load_config("quick/dds_tiny.yaml", settings)
            runs.append(RelationTrainer(cfg, resume=True).train()[str(test)])
        columns = [[run[metric] for run in runs] for metric in METRICS]
        cells = [f"{mean(c):.1f} ({', '.join(f'{one:.1f}' for one in c)})" for c in columns]
        rows.append([name, *cells])
    print(tabulate(rows, ["mean (seeds 0, 1, 2)", *METRICS]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output/unseen_triplets"))
    parser.add_argument("--steps", type=int, default=500)
    main(**vars(parser.parse_args()))
