"""Each paper's model, with its own learnt queries and loss, can learn a few real photos."""

from dataclasses import replace

import pytest

from relation_det.data.catalog import load_dataset
from relation_det.data.writer import write_scene_graph
from relation_det.engine.trainer import RelationTrainer
from tests.tiny import tiny_config


@pytest.mark.parametrize("name", ["vrd/pst_R_50", "vrd/dds_R_50"])
def test_a_model_overfits_three_photos(name, vrd_small, tmp_path):
    dataset = load_dataset("vrd_train")
    records = [record for record in dataset.records if len(record["relations"]) == 3][:3]
    few = str(tmp_path / "few.json")
    write_scene_graph(replace(dataset, records=records), few)
    cfg = tiny_config(
        name,
        *("DATASETS.TRAIN", few, "DATASETS.TEST", few, "OUTPUT_DIR", tmp_path, "SEED", 0),
        *("MODEL.BACKBONE.NAME", "build_small_backbone", "MODEL.RELATION.HIDDEN_DIM", 64),
        *("MODEL.PST.DECODER_LAYERS", 1, "MODEL.RELATION.NUM_QUERIES", 6),
        *("MODEL.DDS.OBJECT_DECODER_LAYERS", 1, "MODEL.DDS.RELATION_DECODER_LAYERS", 1),
        *("INPUT.CROP.ENABLED", False, "INPUT.RANDOM_FLIP", "none"),
        *("SOLVER.IMS_PER_BATCH", 3, "DATALOADER.ASPECT_RATIO_GROUPING", False),
        *("MODEL.RELATION.TRAIN.MEGAPIXELS_PER_PASS", 0.001),
        *("SOLVER.BASE_LR", 0.003, "SOLVER.LR_SCHEDULER_NAME", "WarmupCosineLR"),
        *("SOLVER.MAX_ITER", 200),
    )
    assert RelationTrainer(cfg).train()[few]["rel/k70/R@10"] >= 88
