"""Mistakes in the data that would otherwise show hours into a run."""

import logging
from collections.abc import Sequence

from detectron2.config import CfgNode

from relation_det.config.changes import changes
from relation_det.config.files import load_config, packaged_config
from relation_det.config.unused import OF_DEFAULT_TRAINER, OF_OTHER_OPTIMIZERS, refuse_unused
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import RelationDataset, types_in
from relation_det.data.problems import require_pictures, require_trainable
from relation_det.data.vocabulary import Vocabulary
from relation_det.data.writer import to_scene_graph
from relation_det.metrics import evaluate
from relation_det.modeling.hardware import why_the_gpu_is_idle
from relation_det.modeling.losses.targets import TargetBuilder
from relation_det.utils.errors import InputError
from relation_det.utils.names import ids_by_name, predicates_by_name

logger = logging.getLogger(__name__)


def _classes(source: RelationDataset | Vocabulary) -> tuple[list[str], list[str]]:
    return source.thing_classes, source.predicate_classes


def check_settings(cfg: CfgNode) -> None:
    """Our trainer honours each key, or says that it cannot."""
    refuse_unused(cfg, OF_OTHER_OPTIMIZERS | OF_DEFAULT_TRAINER)
    check_freezing(cfg)
    if cfg.MODEL.BACKBONE.NAME != "build_frozen_trunk":
        return
    shipped, inputs = load_config(packaged_config("finetune/pst_R_50.yaml")), cfg.INPUT
    changed = changes(shipped, cfg)
    unused = ["INPUT.CROP.TYPE", "INPUT.CROP.SIZE", "INPUT.MIN_SIZE_TRAIN_SAMPLING"]
    unused += ["MODEL.RELATION.TRAIN.COLOR_JITTER", "MODEL.RELATION.TRAIN.SIZES_BEFORE_CROP"]
    unused += ["INPUT.MIN_SIZE_TRAIN"] * (inputs.MIN_SIZE_TEST not in inputs.MIN_SIZE_TRAIN)
    unused += ["INPUT.MAX_SIZE_TRAIN"] * (inputs.MAX_SIZE_TRAIN < inputs.MAX_SIZE_TEST)
    for key in filter(changed.__contains__, unused):
        raise InputError(
            f"{key} would have no effect: a frozen backbone sees each photo once, at "
            "INPUT.MIN_SIZE_TEST and MAX_SIZE_TEST. MODEL.RELATION.TRUNK sets the augmentation."
        )


def check_freezing(cfg: CfgNode) -> None:
    name, keys = cfg.MODEL.BACKBONE.NAME, cfg.MODEL.RELATION
    is_random = name == "build_timm_backbone" and not keys.TIMM.PRETRAINED
    if name == "build_frozen_trunk":
        refuse_unused(cfg, {"MODEL.BACKBONE.FREEZE_AT": "This backbone is all frozen"})
    elif (is_random or name == "build_small_backbone") and cfg.MODEL.BACKBONE.FREEZE_AT:
        refuse_unused(cfg, {"MODEL.BACKBONE.FREEZE_AT": "This backbone learns from scratch"})


def check_device(cfg: CfgNode) -> None:
    if cfg.MODEL.DEVICE == "cpu" and (reason := why_the_gpu_is_idle()):
        logger.warning("Training on the CPU, though this machine has a GPU: %s", reason)


def load_training_sets(cfg: CfgNode) -> list[RelationDataset]:
    names = cfg.DATASETS.TRAIN
    if not names:
        raise InputError("there is nothing to train on. Add DATASETS.TRAIN and an annotation file.")
    datasets = [load_dataset(name) for name in names]
    for name, dataset in zip(names, datasets, strict=True):
        require_trainable(dataset, name)
        if _classes(dataset) != _classes(datasets[0]):
            raise InputError(
                f"{name} lists other classes than {names[0]}. Training sets need the same "
                "categories and rel_categories, in the same order."
            )
    return datasets


def check_queries(
    cfg: CfgNode, datasets: Sequence[RelationDataset], targets: TargetBuilder
) -> None:
    queries = cfg.MODEL.RELATION.NUM_QUERIES
    if cfg.MODEL.RELATION.TRAIN.ALLOW_EXTRA_TARGETS:
        return
    for name, dataset in zip(cfg.DATASETS.TRAIN, datasets, strict=False):
        crowded = [record for record in dataset.records if len(record["relations"]) > queries]
        counts = {record["file_name"]: len(targets.rows(record["relations"])) for record in crowded}
        if (most := max(counts.values(), default=0)) > queries:
            raise InputError(
                f"{name}: {max(counts, key=counts.__getitem__)} needs {most} queries for its "
                f"relations, and the model has {queries}. Raise MODEL.RELATION.NUM_QUERIES, or set "
                "MODEL.RELATION.TRAIN.ALLOW_EXTRA_TARGETS True."
            )


def check_test_sets(cfg: CfgNode, vocabulary: Vocabulary) -> None:
    """Their pictures must be there, and the model must know the classes of their relations."""
    for name in cfg.DATASETS.TEST:
        dataset = load_dataset(name)
        require_pictures(dataset, name)
        used = types_in(dataset.records)
        things = sorted({dataset.thing_classes[at] for row in used for at in (row[0], row[2])})
        predicates = sorted({dataset.predicate_classes[row[1]] for row in used})
        known = vocabulary.thing_classes
        unknown = _unknown(things, ids_by_name(things, known, range(len(known))))
        unknown *= not cfg.MODEL.RELATION.GIVEN_BOXES.ENABLED  # which reads any name
        unknown += _unknown(
            predicates, predicates_by_name(predicates, vocabulary.predicate_classes)
        )
        if unknown:
            raise InputError(
                f"{name}: has classes that the model lacks: {', '.join(map(repr, unknown[:5]))}"
                f"{', ...' * (len(unknown) > 5)}. Give the training and test data the same classes."
            )


def _unknown(names: list[str], rows: list[int | None]) -> list[str]:
    return [name for name, row in zip(names, rows, strict=True) if row is None]


def check_best_metric(cfg: CfgNode) -> None:
    if not (metric := cfg.MODEL.RELATION.TRAIN.BEST_METRIC):
        return
    if not cfg.DATASETS.TEST:
        raise InputError(
            "MODEL.RELATION.TRAIN.BEST_METRIC needs a validation set in DATASETS.TEST."
        )
    dataset = load_dataset(cfg.DATASETS.TEST[0])
    names = evaluate(cfg.MODEL.RELATION.PROTOCOL or dataset.protocol, to_scene_graph(dataset), [])
    if metric not in names:
        raise InputError(f"MODEL.RELATION.TRAIN.BEST_METRIC must be one of {', '.join(names)}.")
