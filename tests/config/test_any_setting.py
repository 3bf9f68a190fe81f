"""Whatever is set, a run trains or ends with status 2."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from relation_det.cli.main import main
from relation_det.config.defaults import CHOICES, default_config, flattened
from tests.tiny import REDUCED, SHALLOW

# Raise it for a longer search.
EXAMPLES = int(os.environ.get("RELATION_DET_EXAMPLES", 30))
READ = (
    "MODEL.RELATION",
    "MODEL.PST",
    "MODEL.DDS",
    "MODEL.RESNETS",
    "MODEL.BACKBONE",
    "MODEL.PIXEL",
)
READ += ("INPUT", "SOLVER", "DATALOADER", "SEED", "TEST.EVAL_PERIOD", "MODEL.META_ARCHITECTURE")
SLOW = {"MODEL.RELATION.TRAIN.COMPILE", "DATALOADER.NUM_WORKERS", "MODEL.RELATION.TRUNK.CACHE_DIR"}
DEFAULTS = {
    k: v for k, v in flattened(default_config()).items() if k.startswith(READ) and k not in SLOW
}
BASES = ["quick/pst_tiny", "quick/dds_video_tiny", "vrd/pst_R_50", "vrd/dds_R_50"]


def plausible(key):
    default = DEFAULTS[key]
    if isinstance(default, bool):
        return [True, False]
    if isinstance(default, int):
        return [-1, 0, 1, 2, 3, 8]
    if isinstance(default, float):
        return [-1, 0, 0.01, 0.5, 1, 2, "nan"]
    if isinstance(default, str):
        return [*CHOICES.get(key, ()), "", "other", "GN", "BN", "build_resnet_fpn_backbone"]
    return [[], [0], [1], [2, 2], [64], [48, 64], [64, 48], [0.9, 0.9], [8, 8, 8], ["res4"], [-1]]


def train(base, overrides, data, folder):
    settings = [*REDUCED, *SHALLOW, "MODEL.DEVICE", "cpu", "SOLVER.MAX_ITER", 2, "SEED", 0]
    settings += ["DATASETS.TRAIN", data, "DATASETS.TEST", data, "OUTPUT_DIR", folder, *overrides]
    status = main(["train", "--config-file", f"{base}.yaml", "--", *map(str, settings)])
    assert status == 2 or (status == 0 and (folder / "model_final.pth").exists())
    return status


SETTING = st.sampled_from(sorted(DEFAULTS)).flatmap(
    lambda key: st.tuples(st.just(key), st.sampled_from(plausible(key)))
)


@settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(BASES), st.lists(SETTING, min_size=1, max_size=3))
def test_any_plausible_settings(drawn_clips, tmp_path_factory, base, changes):
    overrides = [word for change in changes for word in change]
    train(base, overrides, drawn_clips.with_name("two_frames.json"), tmp_path_factory.mktemp("run"))


EPOCHS = "SOLVER.MAX_ITER 0 MODEL.RELATION.TRAIN.EPOCHS 2 MODEL.RELATION.TRAIN.LR_DROP_EPOCHS"


@pytest.mark.parametrize(
    ("overrides", "status"),
    [
        (f"{EPOCHS} [2]", 0),
        (f"{EPOCHS} [1,2]", 0),
        ("SOLVER.STEPS [2,1,1]", 0),
        ("INPUT.MIN_SIZE_TRAIN []", 2),
        ("INPUT.MIN_SIZE_TRAIN_SAMPLING range", 2),
        ("INPUT.MIN_SIZE_TRAIN_SAMPLING range INPUT.MIN_SIZE_TRAIN [48,64]", 0),
        ("INPUT.CROP.TYPE relative", 2),
        ("INPUT.CROP.SIZE [0.9,0.9]", 2),
        ("INPUT.CROP.TYPE relative INPUT.CROP.SIZE [0.9,0.9]", 0),
    ],
)
def test_schedules_sizes_and_crops(drawn_clips, tmp_path, overrides, status):
    data = drawn_clips.with_name("two_frames.json")
    assert train("vrd/pst_R_50", overrides.split(), data, tmp_path) == status
