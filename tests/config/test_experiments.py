"""Every config trains and scores at a reduced size, and every ablation changes something."""

import math

import pytest
import torch
import yaml

from relation_det.config.files import load_config, packaged_config
from relation_det.data.builtin import BUILTIN
from relation_det.engine.trainer import RelationTrainer
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from tests.tiny import REDUCED, VOCABULARY, random_sample

ROOT = packaged_config("")
CONFIGS = sorted(
    str(path.relative_to(ROOT))
    for path in ROOT.rglob("*.yaml")
    if not path.name.startswith("Base") and "finetune" not in path.parts
)


@pytest.mark.parametrize("name", CONFIGS)
def test_one_training_step_and_an_evaluation(name, drawn_clips, tmp_path):
    datasets = load_config(name).DATASETS
    assert {*datasets.TRAIN, *datasets.TEST} <= set(BUILTIN)
    two_frames = drawn_clips.with_name("two_frames.json")
    data = ["DATASETS.TRAIN", two_frames, "DATASETS.TEST", two_frames, "OUTPUT_DIR", tmp_path]
    trainer = RelationTrainer(load_config(name, [*REDUCED, *map(str, data), "SOLVER.MAX_ITER", 1]))
    before = [parameter.clone() for parameter in trainer.optimizer.parameters]
    [scores] = trainer.train().values()
    assert any(
        not old.equal(new) for old, new in zip(before, trainer.optimizer.parameters, strict=True)
    )
    assert scores and all(math.isfinite(value) for value in scores.values())


@pytest.mark.parametrize("name", [name for name in CONFIGS if not name.startswith("quick")])
def test_at_full_size_it_starts_from_its_own_weights(detr, name):
    cfg = load_config(name, ["MODEL.DEVICE", "cpu"])
    model = build_relation_model(cfg, VOCABULARY)
    report = initialize(model, cfg.MODEL.WEIGHTS)
    assert not any(name.startswith("backbone.") for name in report.new)
    with torch.no_grad():
        assert sum(model([random_sample(0)]).values()).isfinite()


@torch.no_grad()
def behaviour(path):
    """The weights' shapes, the losses and the predictions, with weights that follow their names."""
    model = build_relation_model(load_config(path, [*REDUCED, "MODEL.DEVICE", "cpu"]), VOCABULARY)
    for name, parameter in model.named_parameters():
        parameter.normal_(0, 0.2, generator=torch.Generator().manual_seed(sum(name.encode())))
    sample = random_sample(0, relations=[(0, 0, 1), (1, 1, 2), (2, 1, 3)])
    boxes = [[0, 0, 40, 40], [0, 0, 40, 30], [20, 10, 60, 40], [55, 35, 90, 60]]  # IoU .75, .2, .01
    sample["instances"].gt_boxes.tensor = torch.tensor(boxes).float()
    return (
        {name: tuple(parameter.shape) for name, parameter in model.named_parameters()},
        {name: loss.item() for name, loss in model.train()([sample]).items()},
        model.eval()([sample])[0]["relations"].predicate_scores.tolist(),
    )


@pytest.mark.parametrize("name", [name for name in CONFIGS if name.startswith("ablations")])
def test_an_ablation_differs_from_its_base(name):
    path = ROOT / name
    base = behaviour(path.parent / yaml.safe_load(path.read_text())["_BASE_"])
    assert behaviour(path) != base


def test_behaviour_is_repeatable():
    assert behaviour(ROOT / "hico/dds_R_50.yaml") == behaviour(ROOT / "vrd/dds_R_50.yaml")
