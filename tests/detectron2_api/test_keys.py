"""Each of Detectron2's keys is honoured or refused."""

import pytest
import torch
import yaml
from detectron2.config import get_cfg

from relation_det import InputError, add_relation_config
from relation_det.config.defaults import flattened
from relation_det.config.files import load_config, packaged_config
from relation_det.engine.optimizer import build_adamw
from relation_det.engine.trainer import RelationTrainer
from tests.tiny import tiny_config, tiny_model

# The sections of backbones count where that backbone is chosen, as in Detectron2.
HONOURED = (
    *("VERSION", "OUTPUT_DIR", "SEED", "CUDNN_BENCHMARK", "GLOBAL.", "TEST.EVAL_PERIOD"),
    *("MODEL.DEVICE", "MODEL.META_", "MODEL.WEIGHTS", "MODEL.PIXEL_", "MODEL.BACKBONE."),
    *("MODEL.RESNETS.", "MODEL.FPN.", "DATASETS.TRAIN", "DATASETS.TEST"),
    *("INPUT.MIN_", "INPUT.MAX_", "INPUT.CROP.", "INPUT.FORMAT", "INPUT.RANDOM_FLIP"),
    *("DATALOADER.NUM_WORKERS", "DATALOADER.ASPECT_", "DATALOADER.FILTER_"),
    *("SOLVER.LR_", "SOLVER.MAX_ITER", "SOLVER.BASE_LR", "SOLVER.MOMENTUM", "SOLVER.WEIGHT_"),
    *("SOLVER.GAMMA", "SOLVER.STEPS", "SOLVER.WARMUP_", "SOLVER.CHECKPOINT_", "SOLVER.IMS_"),
    *("SOLVER.REFERENCE_", "SOLVER.BIAS_", "SOLVER.CLIP_", "SOLVER.AMP."),
    *("SOLVER.NUM_DECAYS", "SOLVER.RESCALE_"),  # by the scheduler of a version that has them
)


def test_every_other_key_is_refused(drawn, tmp_path):
    base = tiny_config("quick/pst_tiny", "DATASETS.TRAIN", drawn, "OUTPUT_DIR", tmp_path)
    for key, value in flattened(get_cfg()).items():
        if not key.startswith(HONOURED):
            cfg = base.clone()
            other = type(value)([7]) if isinstance(value, list | tuple) else not value
            other = other if isinstance(value, list | tuple | bool) else value + type(value)(1)
            cfg.merge_from_list([key, repr(other)])
            with pytest.raises(InputError, match=f"{key} is .* no effect"):
                RelationTrainer(cfg)


@pytest.mark.parametrize(
    ("changes", "measure"),
    [
        ([], lambda gradient: gradient.norm()),
        (["NORM_TYPE", 1], lambda gradient: gradient.abs().sum()),
        (["CLIP_TYPE", "value"], lambda gradient: gradient.abs().max()),
    ],
)
def test_gradients_are_clipped_as_asked_and_after_unscaling(changes, measure):
    changes = [f"SOLVER.CLIP_GRADIENTS.{changes[0]}", changes[1]] if changes else []
    model = tiny_model("quick/pst_tiny", *changes).cpu()
    optimizer, scaler = build_adamw(model.cfg, model), torch.amp.GradScaler("cpu")
    scaler.scale(sum(one.square().sum() for one in optimizer.parameters)).backward()
    scaler.step(optimizer)
    gradient = torch.cat([one.grad.flatten() for one in optimizer.parameters])
    assert measure(gradient).item() == pytest.approx(0.1, rel=1e-3)


def test_the_solvers_keys_reach_the_optimiser():
    keys = {"MOMENTUM": 0.8, "WEIGHT_DECAY_NORM": 0, "BIAS_LR_FACTOR": 2, "WEIGHT_DECAY_BIAS": 0.5}
    model = tiny_model(
        "vrd/pst_R_50", *(one for k, v in keys.items() for one in (f"SOLVER.{k}", v))
    )
    groups = {
        one: group
        for group in build_adamw(model.cfg, model).param_groups
        for one in group["params"]
    }
    layer = model.network.encoders["object"][0].feedforward
    settings = [
        (groups[one]["lr"], groups[one]["weight_decay"], groups[one]["betas"][0])
        for one in (layer.inner[0].weight, layer.inner[0].bias, layer.norm.weight)
    ]
    assert settings == [(2e-4, 1e-4, 0.8), (4e-4, 0.5, 0.8), (2e-4, 0, 0.8)]


def test_keys_that_shape_a_run(drawn, tmp_path):
    def trainer(*changes):
        data = "DATASETS.TRAIN", drawn, "DATASETS.TEST", [], "OUTPUT_DIR", tmp_path
        return RelationTrainer(tiny_config("vrd/pst_R_50", *data, *changes))

    solver = trainer("SOLVER.IMS_PER_BATCH", 6, "SOLVER.REFERENCE_WORLD_SIZE", 2).cfg.SOLVER
    assert (solver.IMS_PER_BATCH, solver.BASE_LR, solver.MAX_ITER) == (3, 1e-4, 250)
    assert trainer("SOLVER.STEPS", [7]).cfg.SOLVER.STEPS == (7,)
    with pytest.raises(InputError, match="MIN_SIZE_TRAIN would have no effect"):
        RelationTrainer(load_config("finetune/pst_R_50.yaml", ["INPUT.MIN_SIZE_TRAIN", 320]))


def stock(path, *overrides):
    cfg = get_cfg()
    add_relation_config(cfg)
    cfg.merge_from_file(str(path), allow_unsafe=False)
    cfg.merge_from_list(list(overrides))
    return cfg


def test_a_stock_script_reads_every_config_as_we_do():
    for path in packaged_config("").rglob("*.yaml"):
        if path.name not in ("Base.yaml", "Base-tiny.yaml", "Base-finetune.yaml"):
            assert load_config(path) == stock(path), path


@pytest.mark.parametrize(
    "overrides",
    [
        ["OUTPUT_DIR", "'2024'", "SOLVER.WEIGHT_DECAY_BIAS", "1e-3"],
        ["SOLVER.WEIGHT_DECAY_NORM", "0.0", "SOLVER.STEPS", "(1, 2)"],
        ["SOLVER.WEIGHT_DECAY_NORM", "None", "MODEL.FPN.IN_FEATURES", "['res4', 'res5']"],
    ],
)
def test_and_overrides(overrides):
    path = packaged_config("vrd/dds_R_50.yaml")
    assert load_config(path, overrides) == stock(path, *overrides)


def test_a_config_that_a_later_detectron2_wrote(drawn, tmp_path):
    written = yaml.safe_load(tiny_config("quick/pst_tiny", "DATASETS.TRAIN", drawn).dump())
    written["SOLVER"] |= {"BASE_LR_END": 0.0, "NUM_DECAYS": 3, "RESCALE_INTERVAL": False}
    written["DATALOADER"]["REPEAT_SQRT"], written["FLOAT32_PRECISION"] = True, ""
    written["MODEL"]["ROI_BOX_HEAD"] |= {"USE_FED_LOSS": False, "FED_LOSS_NUM_CLASSES": 50}
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(written))
    cfg = load_config(path, ["OUTPUT_DIR", tmp_path / "run"])
    assert load_config(path).dump() == stock(path).dump() and RelationTrainer(cfg).max_iter == 1400
