"""Two-stage models learn, from drawings alone."""

import pytest

from relation_det.config.files import load_config
from relation_det.demo.drawing import draw_dataset
from relation_det.engine.run import train
from tests.tiny import OFFLINE_NAMES


@pytest.mark.parametrize(
    ("config", "settings"),
    [("quick/pst_tiny", []), ("quick/dds_tiny", []), ("finetune/given_boxes", OFFLINE_NAMES)],
)
def test_four_drawings_are_learnt(config, settings, tmp_path):
    """Untrained, each of them recalls less than a third."""
    data = str(draw_dataset(tmp_path / "data", 4, seed=0))
    settings = [
        *settings,
        *("DATASETS.TRAIN", data, "DATASETS.TEST", data, "OUTPUT_DIR", tmp_path / "run"),
        *("SOLVER.MAX_ITER", 150, "SOLVER.IMS_PER_BATCH", 4, "SOLVER.WARMUP_ITERS", 10),
        *("INPUT.MIN_SIZE_TRAIN", [128], "INPUT.MIN_SIZE_TEST", 128, "INPUT.CROP.ENABLED", False),
        *("INPUT.RANDOM_FLIP", "none", "DATALOADER.NUM_WORKERS", 0),
    ]
    assert train(load_config(f"{config}.yaml", settings))[data]["rel/k70/R@10"] >= 85
