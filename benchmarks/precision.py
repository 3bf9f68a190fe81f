"""The precision that graphs have on new photos, against the one that was asked for.

python -m benchmarks.precision starter vrd_test --asked 0.1 0.2 0.3 0.5
"""

import argparse

import numpy as np
from tabulate import tabulate

from relation_det.data.catalog import load_dataset
from relation_det.data.loader import build_test_loader
from relation_det.engine.feature_cache import FeatureCache
from relation_det.evaluation.calibrator import Calibrator
from relation_det.modeling import load_model
from relation_det.postprocess.precision import fit_curves

FOLDS, REPEATS = 5, 20


def tallies_of(weights, names, true_boxes):
    model, tallies = load_model(weights), []
    prepare = FeatureCache(model.cfg, model).sample if model.is_frozen else None
    for name in names:
        dataset = load_dataset(name)
        assert not model.provenance.is_training_set(name, dataset)
        calibrator = Calibrator(dataset, model.vocabulary, true_boxes)
        for batch in build_test_loader(model.cfg, dataset, prepare, true_boxes):
            calibrator.process(batch, model(batch))
        tallies += calibrator.tallies.values()
    return tallies


def cross_validate(tallies, asked):
    """Each photo is judged by curves that were fitted without it. None asks for the default."""
    counts, random = np.zeros((len(asked), 2)), np.random.default_rng(0)
    for _ in range(REPEATS):
        for held_out in np.array_split(random.permutation(len(tallies)), FOLDS):
            curves = fit_curves([each for at, each in enumerate(tallies) if at not in held_out])
            wanted = np.array([curves.best if one is None else one for one in asked])
            for at in held_out:
                for predicate, score, is_hit in zip(*tallies[at][:3], strict=True):
                    counts[curves.precision(predicate, score) >= wanted] += 1, is_hit
    labels = sum(len(each.true_predicates) for each in tallies)
    return [
        (one or "default", hits / kept if kept else None, kept / len(tallies), hits / labels)
        for one, (kept, hits) in zip(asked, counts / REPEATS, strict=True)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights")
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--true-boxes", action="store_true")
    parser.add_argument("--asked", type=float, nargs="+", default=[0.3, 0.5, 0.7])
    args = parser.parse_args()
    tallies = tallies_of(args.weights, args.datasets, args.true_boxes)
    rows = cross_validate(tallies, [None, *args.asked])
    print(tabulate(rows, ["asked", "measured", "relations a photo", "recall"], floatfmt=".3f"))
