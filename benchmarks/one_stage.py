"""Does the papers' one-stage design learn on real photos? Prints its recall as it trains.

    python -m benchmarks.one_stage vrd/dds_R_50.yaml --cache views

The model has the config's learnt queries, decoders and loss, and starts from DETR. To fit a CPU,
DETR's ResNet and encoder stay frozen, and their output is kept for a few views of each photo.
The learning rate suits a few thousand steps, where the paper's suits hundreds of thousands.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.data.mapper import RelationMapper, prepare_record
from relation_det.data.vocabulary import Vocabulary
from relation_det.engine.optimizer import ClippedAdamW
from relation_det.evaluation import RelationEvaluator
from relation_det.modeling.hardware import mixed_precision_type
from relation_det.modeling.instances import pairs_as_instances
from relation_det.modeling.layers.tokens import InputProjection, stack_padded
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.utils.memory import reuse_freed_memory

SETTINGS = [
    *("INPUT.MIN_SIZE_TRAIN", [416, 448, 480], "INPUT.MAX_SIZE_TRAIN", 640),
    *("INPUT.MIN_SIZE_TEST", 480, "INPUT.MAX_SIZE_TEST", 640, "MODEL.DEVICE", "cpu"),
    *("SOLVER.IMS_PER_BATCH", 4, "SOLVER.BASE_LR", 2e-4, "MODEL.RELATION.DROPOUT", 0),
    *("DATASETS.TRAIN", "vrd_train", "DATASETS.TEST", "vrd_test"),
]
LOW_RATE_FROM = 0.8  # of the steps
CLASS_RATE_FACTOR = 10  # most of their rows are new
METRICS = "rel/k1/R@50", "rel/k1/R@100", "phr/k1/R@50"


def precision():
    dtype = mixed_precision_type(torch.device("cpu"))
    return torch.autocast("cpu", dtype, enabled=dtype is not None)


@torch.no_grad()
def encoded(model, cache, record, view, prepare):
    """A sample with the encoder's map (256, h, w) in place of its picture."""
    np.random.seed([view, int.from_bytes(Path(record["file_name"]).stem.encode()) % 2**32])
    sample, file = prepare(record), cache / f"{Path(record['file_name']).stem}.{view}.pt"
    image = sample.pop("image")
    if not file.exists():
        with precision():
            features = model.backbone(
                stack_padded([(image - model.pixel_mean) / model.pixel_std])[0]
            )
            tokens = model.network.encoders["object"](model.input_projection([features["res5"]]))
        torch.save(tokens.features[0].T.unflatten(1, tokens.shapes[0]).half(), file)
    return sample | {"map": torch.load(file, weights_only=True)}


def decode(model, positions, batch):
    maps, sizes = stack_padded([sample["map"].float() for sample in batch])
    tokens = positions([maps], None if sizes is None else [sizes])
    return model.network.decoder({"object": tokens}, None, None)


@torch.no_grad()
def score(model, positions, samples, evaluator):
    model.eval()
    evaluator.reset()
    for sample in samples:
        relations, _ = model.read(decode(model, positions, [sample]), 0, sample)
        evaluator.process([sample], [{"relations": pairs_as_instances(relations)}])
    model.train()
    [metrics] = evaluator.evaluate().values()
    return metrics


def build_optimizer(cfg, decoder):
    rate, named = cfg.SOLVER.BASE_LR, dict(decoder.named_parameters())
    classes = [named.pop(name) for name in list(named) if "_class." in name]
    groups = [{"params": [*named.values()]}, {"params": classes, "lr": rate * CLASS_RATE_FACTOR}]
    limit = cfg.SOLVER.CLIP_GRADIENTS.CLIP_VALUE
    return ClippedAdamW(groups, limit, lr=rate, weight_decay=cfg.SOLVER.WEIGHT_DECAY)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for the views")
    parser.add_argument("--views", type=int, default=3)
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--period", type=int, default=500)
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_intermixed_args()
    reuse_freed_memory()
    args.cache.mkdir(exist_ok=True)
    cfg = load_config(args.config, [*SETTINGS, *args.overrides])
    train, test = (load_dataset(names[0]) for names in (cfg.DATASETS.TRAIN, cfg.DATASETS.TEST))
    torch.manual_seed(max(cfg.SEED, 0))
    model = build_relation_model(cfg, Vocabulary.of([train])).eval()
    initialize(model, cfg.MODEL.WEIGHTS)

    mapper = RelationMapper(cfg, datasets=[train])
    views = [
        encoded(model, args.cache, record, view, mapper)
        for view in range(1, args.views + 1)
        for record in train.records
    ]
    unseen = [
        encoded(model, args.cache, record, 0, lambda one: prepare_record(cfg, one))
        for record in test.records
    ]
    positions = InputProjection([256], 256)
    positions.projections[0] = nn.Identity()
    evaluator = RelationEvaluator(cfg.DATASETS.TEST[0], vocabulary=model.vocabulary)
    optimizer = build_optimizer(cfg, model.train().network.decoder)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [int(args.steps * LOW_RATE_FROM)])

    start, losses = time.process_time(), []
    for step in range(1, args.steps + 1):
        batch = [views[at] for at in torch.randint(len(views), (cfg.SOLVER.IMS_PER_BATCH,))]
        with precision():
            outputs = decode(model, positions, batch)
        loss = sum(model.criterion(outputs, batch).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % args.period == 0:
            metrics = score(model, positions, unseen, evaluator)
            print(
                f"step {step}, {(time.process_time() - start) / 60:.1f} CPU min: "
                f"loss {np.mean(losses[-args.period :]):.1f}",
                *(f"{name} {metrics[name]:.1f}" for name in METRICS),
                sep=", ",
                flush=True,
            )


if __name__ == "__main__":
    main()
