import pytest

from tests.tiny import REDUCED


@pytest.fixture
def arguments(drawn, drawn_clips):
    """The command line of a short, seeded run, with dropout and augmentation."""

    def make(output, *overrides, video=False, flags=()):
        data = drawn_clips if video else drawn
        settings = [
            *REDUCED,
            *("MODEL.DEVICE", "cpu", "MODEL.RELATION.DROPOUT", 0.1, "SEED", 5),
            *("MODEL.RELATION.SEEDING.LEAST_IOU", 0),
            *("INPUT.MIN_SIZE_TRAIN", [48, 64], "INPUT.RANDOM_FLIP", "horizontal"),
            *("SOLVER.IMS_PER_BATCH", 3, "SOLVER.MAX_ITER", 6, "SOLVER.CHECKPOINT_PERIOD", 1),
            *("DATASETS.TRAIN", data, "DATASETS.TEST", data, "OUTPUT_DIR", output),
            *overrides,
        ]
        config = "quick/dds_video_tiny.yaml" if video else "quick/pst_tiny.yaml"
        return ["train", "--config-file", config, *flags, *map(str, settings)]

    return make
