"""Small models and samples for tests."""

import torch
from detectron2.structures import Boxes, Instances

from relation_det.config.files import load_config
from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.weights.checkpoint import Checkpoint

VOCABULARY = Vocabulary(
    thing_classes=["person", "horse", "hat"],
    predicate_classes=["ride", "wear", "left of", "right of"],
    thing_ids=[1, 2, 5],
    predicate_ids=[1, 2, 3, 4],
    triplet_counts=[(0, 0, 1, 5), (0, 1, 2, 3), (1, 2, 0, 1)],
    has_video=True,
)
# Makes any config small, and keeps its structure. With under 8 channels, oneDNN can crash.
REDUCED = [
    *("MODEL.WEIGHTS", ""),
    *("MODEL.RESNETS.STEM_OUT_CHANNELS", 8, "MODEL.RESNETS.WIDTH_PER_GROUP", 8),
    *("MODEL.RESNETS.RES2_OUT_CHANNELS", 8, "MODEL.RELATION.ENCODER_LAYERS", 1),
    *("MODEL.RELATION.HIDDEN_DIM", 32, "MODEL.RELATION.FEEDFORWARD_DIM", 32),
    *("MODEL.RELATION.ATTENTION_HEADS", 2, "MODEL.RELATION.DROPOUT", 0.0),
    *("INPUT.MIN_SIZE_TRAIN", [64], "INPUT.MIN_SIZE_TEST", 64),
    *("SOLVER.IMS_PER_BATCH", 2, "DATALOADER.NUM_WORKERS", 0, "SOLVER.AMP.ENABLED", False),
]
SHALLOW = [
    *("MODEL.RELATION.NUM_QUERIES", 12, "MODEL.PST.DECODER_LAYERS", 2),
    *("MODEL.DDS.OBJECT_DECODER_LAYERS", 2, "MODEL.DDS.RELATION_DECODER_LAYERS", 2),
    *("MODEL.RELATION.SEEDING.LEAST_IOU", 0.0),  # or an untrained model matches nothing
]
MODELS = ["vrd/pst_R_50", "vrd/dds_R_50", "quick/pst_tiny", "quick/dds_tiny"]


def tiny_config(name, *overrides):
    return load_config(f"{name}.yaml", [*REDUCED, *SHALLOW, *overrides])


def tiny_model(name, *overrides, vocabulary=VOCABULARY):
    """With every weight disturbed, so that no layer that starts at zero hides another."""
    torch.manual_seed(0)
    model = build_relation_model(tiny_config(name, *overrides), vocabulary)
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 0.05
    return model


def save_model(model, path):
    Checkpoint(model.state_dict(), model.cfg, model.vocabulary).save(path)
    return path


def random_sample(seed, size=(64, 96), relations=((0, 0, 1), (0, 1, 2), (0, 2, 1), (3, 3, 0))):
    random = torch.Generator().manual_seed(seed)
    scale = torch.tensor(size[::-1]) / 2
    low = torch.rand(4, 2, generator=random) * scale
    high = low + (0.2 + 0.8 * torch.rand(4, 2, generator=random)) * scale
    return {
        "image": torch.randint(256, (3, *size), generator=random, dtype=torch.uint8),
        "instances": Instances(
            size, gt_boxes=Boxes(torch.cat([low, high], 1)), gt_classes=torch.tensor([0, 1, 2, 1])
        ),
        "relations": list(relations),
    }


# A model of given_boxes.yaml that downloads nothing.
OFFLINE_NAMES = [
    *("MODEL.WEIGHTS", "", "MODEL.BACKBONE.NAME", "build_small_backbone"),
    *("MODEL.RELATION.GIVEN_BOXES.TEXT_ENCODER", ""),
]
