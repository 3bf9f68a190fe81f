"""Average precision of a predicate that the model has never seen, by its number of examples.

    python -m benchmarks.new_predicates TRAIN TEST LABELS --output DIR

A given-box model learns TRAIN and LABELS (without photos) less the four predicates. It is then
fine-tuned, by the shipped config, on photos of TRAIN that show only so many examples of one.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import RelationDataset
from relation_det.data.vocabulary import Vocabulary
from relation_det.data.writer import write_scene_graph
from relation_det.engine.feature_cache import FeatureCache
from relation_det.engine.run import train
from relation_det.modeling import load_model
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.structures import Detections

PREDICATES, EXAMPLES = ["wear", "has", "behind", "under"], [10, 30, 100]


def with_predicates(dataset: RelationDataset, names: list[str]) -> RelationDataset:
    place = {dataset.predicate_classes.index(name): at for at, name in enumerate(names)}
    records = [
        one | {"relations": [(s, place[p], o) for s, p, o in one["relations"] if p in place]}
        for one in dataset.records
    ]
    records = [one for one in records if one["relations"]]
    ids = list(range(len(names)))
    return RelationDataset(records, dataset.thing_classes, names, dataset.thing_ids, ids)


def few(dataset: RelationDataset, examples: int) -> RelationDataset:
    records = []
    for record in random.Random(0).sample(dataset.records, len(dataset.records)):
        if 0 < (count := len(set(record["relations"]))) <= examples:
            records.append(record)
            examples -= count
    return replace(dataset, records=records)


@torch.no_grad()
def average_precision(model: torch.nn.Module, test: RelationDataset, name: str) -> float:
    """Over all ordered pairs of all photos. `model` has only this predicate."""
    cache, predicate = FeatureCache(model.cfg, model), test.predicate_classes.index(name)
    scores, hits, total = [], [], 0
    for record in test.records:
        boxes = Detections.of_annotations(record["annotations"], test.thing_classes, "")
        [found], _ = model.predict([cache.sample(record) | {"detections": boxes}])
        true = {(s, o) for s, p, o in record["relations"] if p == predicate}
        scores += found.predicate_scores[:, 0].tolist()
        hits += [tuple(pair) in true for pair in found.pairs.tolist()]
        total += len(true)
    ranked = np.array(hits)[np.argsort(scores)[::-1]]
    return 100 * (ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].sum() / total


def main(training: str, test: str, labels: str, output: Path, settings: list[str]) -> None:
    def written(dataset: RelationDataset, name: str) -> str:
        write_scene_graph(dataset, output / f"{name}.json")
        return str(output / f"{name}.json")

    def trained(config: str, data: RelationDataset, name: str, *more: object) -> Path:
        keys = ["DATASETS.TRAIN", written(data, name), "OUTPUT_DIR", output / name, *more]
        train(load_config(f"finetune/{config}.yaml", keys), resume=True)
        return output / name / "model_final.pth"

    output.mkdir(parents=True, exist_ok=True)
    photos, tested = load_dataset(training), load_dataset(test)
    others = [name for name in photos.predicate_classes if name not in PREDICATES]
    keys = "MODEL.RELATION.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS", labels, *settings
    base = trained("given_boxes_from_scratch", with_predicates(photos, others), "base", *keys)
    rows, start = [], load_model(base)
    for name in PREDICATES:
        alone = Vocabulary.of([with_predicates(photos, [name])])
        models = [build_relation_model(start.cfg, alone).eval()]
        initialize(models[0], str(base))
        for count in EXAMPLES:
            data = few(with_predicates(photos, [name]), count)
            weights = trained("given_boxes", data, f"{name}_{count}", "MODEL.WEIGHTS", base)
            models.append(load_model(weights))
        rows.append([name, *(average_precision(model, tested, name) for model in models)])
        print(tabulate(rows, ["Predicate", "Name alone", *map(str, EXAMPLES)], "github", ".1f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("training", "test", "labels"):
        parser.add_argument(argument)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--settings", nargs="*", default=[], help="KEY VALUE, for the first model")
    main(**vars(parser.parse_args()))
