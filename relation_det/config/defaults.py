"""Every key that we add to Detectron2's config, with its default."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import torch
from detectron2.config import CfgNode, get_cfg

from relation_det.config.extensions import KEY_ADDERS

PAPERS = "PST", "DDS"
# Detectron2 has gained these since 0.6. Declared, they let 0.6 read a later version's config.yaml.
UPSTREAM_KEYS: dict[str, Any] = {
    "DATALOADER.REPEAT_SQRT": True,
    "FLOAT32_PRECISION": "",
    "MODEL.ROI_BOX_HEAD.FED_LOSS_FREQ_WEIGHT_POWER": 0.5,
    "MODEL.ROI_BOX_HEAD.FED_LOSS_NUM_CLASSES": 50,
    "MODEL.ROI_BOX_HEAD.USE_FED_LOSS": False,
    "MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE": False,
    "SOLVER.BASE_LR_END": 0.0,
    "SOLVER.NUM_DECAYS": 3,
    "SOLVER.RESCALE_INTERVAL": False,
}
CHOICES = {
    "MODEL.RELATION.ATTENTION": ("dense", "deformable"),
    "MODEL.RELATION.LOSS.PREDICATE": ("softmax", "bce", "focal"),
    "MODEL.RELATION.LOSS.BOX_COST": ("sum", "max"),
    "MODEL.RELATION.SEEDING.DETECTOR": ("tokens", "cascade"),
    "MODEL.PST.QUERIES": ("composite", "tensor", "vector"),
    "MODEL.PST.STREAMS": ("independent", "shared", "mixed"),
    "MODEL.PST.INTERACTION": ("sum", "attention", "none"),
    "MODEL.PST.INFERENCE": ("part", "sum", "combined"),
    "MODEL.DDS.SHARE_QUERIES": ("none", "object_to_relation", "relation_to_object"),
    "SOLVER.LR_SCHEDULER_NAME": ("WarmupMultiStepLR", "WarmupCosineLR"),
    # As in DETR, "norm" is that of the whole model, which other projects call "full_model".
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ("norm", "full_model", "value"),
    "SOLVER.WARMUP_METHOD": ("linear", "constant"),
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": ("choice", "range"),
    "INPUT.CROP.TYPE": ("absolute_range", "absolute", "relative_range", "relative"),
    "INPUT.FORMAT": ("RGB", "BGR"),
    # A vertical flip would turn "above" and "on" into lies.
    "INPUT.RANDOM_FLIP": ("horizontal", "none"),
}


def default_config() -> CfgNode:
    cfg = get_cfg()
    for add_keys in (add_relation_keys, *KEY_ADDERS):
        add_keys(cfg)
    return cfg


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted key -> value."""

    def leaves(node: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in node.items():
            if isinstance(value, Mapping):
                yield from leaves(value, f"{prefix}{name}.")
            else:
                yield f"{prefix}{name}", value

    return dict(leaves(settings, ""))


def add_relation_keys(cfg: CfgNode) -> None:
    if cfg.MODEL.DEVICE == "cuda" and not torch.cuda.is_available():
        cfg.MODEL.DEVICE = "cpu"
    for key, default in UPSTREAM_KEYS.items():
        *sections, name = key.split(".")
        reduce(getattr, sections, cfg).setdefault(name, default)
    cfg.MODEL.RELATION = _shared_keys()
    cfg.MODEL.PST = _pst_keys()
    cfg.MODEL.DDS = _dds_keys()


def _shared_keys() -> CfgNode:
    keys = CfgNode()
    keys.HIDDEN_DIM = 256
    keys.ATTENTION_HEADS = 8
    keys.FEEDFORWARD_DIM = 2048
    keys.DROPOUT = 0.1
    keys.ENCODER_LAYERS = 6
    keys.NUM_QUERIES = 100
    # "dense" reads the backbone's coarsest map. "deformable" reads all its maps, and adds coarser
    # ones up to LEVELS.
    keys.ATTENTION = "dense"
    keys.LEVELS = 4
    keys.POINTS = 4
    # Which of the backbone's maps it may read. Empty: all.
    keys.IN_FEATURES = ()
    # The backbone's own pretrained weights, which replace any that MODEL.WEIGHTS has for it.
    keys.BACKBONE_WEIGHTS = ""
    # Where all training relations have one subject class, give it instead of predicting it.
    keys.FIX_SUBJECT = True
    # Predict only the triplet types that the dataset lists, as is usual on HICO-DET.
    keys.MASK_INVALID_TRIPLETS = False
    # A query gives a pair for each combination of this many classes of its two boxes.
    keys.CLASSES_PER_BOX = 1
    # How strongly predictions favour the predicates that are common between their two classes.
    keys.FREQUENCY_PRIOR = 0.0
    # Favours rare predicates, for mean recall. One with this share of the labels counts double.
    keys.RARE_PREDICATE_SHARE = 0.0
    # Scales the scores of a pair that repeats a better one's triplet and boxes. 0 is pair NMS.
    keys.DUPLICATE_FACTOR = 1.0
    # Channels at strides 2, 4, 8, ... of `build_small_backbone`.
    keys.SMALL_BACKBONE_CHANNELS = (16, 32, 64, 64)

    # For `build_timm_backbone`.
    keys.TIMM = CfgNode()
    keys.TIMM.NAME = "resnet50.a1_in1k"
    keys.TIMM.PRETRAINED = True

    # For `build_frozen_trunk`: DETR from MODEL.WEIGHTS, and DINOv2 from here unless empty.
    keys.TRUNK = CfgNode()
    keys.TRUNK.DINO_WEIGHTS = "facebook/dinov2-small"
    # Where training keeps their output. Empty: relation_det in the user's cache folder.
    keys.TRUNK.CACHE_DIR = ""
    keys.TRUNK.CACHE_GIGABYTES = 20.0
    # The self-similarity box prior: where the cells lie that look like a cell to DINOv2.
    keys.TRUNK.LOOK_ALIKES = True
    # Training crops the kept features to at least this share of each side, shrinks them to at
    # least this scale, and drops this share of their channels. For the cascade detector they are
    # not shrunk, but stretched to a square of INPUT.MIN_SIZE_TEST.
    keys.TRUNK.LEAST_CROP = 0.7
    keys.TRUNK.LEAST_SCALE = 0.7
    keys.TRUNK.CHANNEL_DROPOUT = 0.25

    # These weigh both the matching costs and the losses.
    keys.LOSS = CfgNode()
    keys.LOSS.CLASS_WEIGHT = 1.0
    keys.LOSS.PREDICATE_WEIGHT = 1.0
    keys.LOSS.L1_WEIGHT = 5.0
    keys.LOSS.GIOU_WEIGHT = 2.0
    keys.LOSS.NO_OBJECT_WEIGHT = 0.1
    # "softmax" gives each triplet a query; "bce" and "focal" give each pair one.
    keys.LOSS.PREDICATE = "softmax"
    # How the costs of a pair's boxes combine.
    keys.LOSS.BOX_COST = "sum"

    # A two-stage model: pair proposals become the queries. It learns far sooner than the papers'.
    keys.SEEDING = CfgNode()
    keys.SEEDING.ENABLED = False
    # "tokens": the encoder's tokens propose entities, and each query corrects its two boxes.
    # "cascade": a detector on the frozen backbone, whose boxes are then related as if given.
    keys.SEEDING.DETECTOR = "tokens"
    # With "cascade", start from the pair prior that VRD's training labels taught the starter.
    keys.SEEDING.PRETRAINED_PRIOR = True
    # The NUM_QUERIES best pairs of this many entities become queries.
    keys.SEEDING.ENTITIES = 12
    # Each of the encoder's tokens proposes an entity, and this many learn each true one.
    keys.SEEDING.TOKENS_PER_ENTITY = 1
    # A decoder can refine the tokens' best proposals, beside those of a frozen DETR.
    keys.SEEDING.REFINING_LAYERS = 0
    keys.SEEDING.PROPOSALS = 60
    keys.SEEDING.DETR_PROPOSALS = 0
    # Show each pair the raw colours in and between its boxes.
    keys.SEEDING.COLOURS = False
    # A query learns a pair, and a box of the cascade a true one, only from this IoU.
    keys.SEEDING.LEAST_IOU = 0.45
    # Give an entity one box and class in all its pairs, where each pair otherwise has its own.
    keys.SEEDING.SHARED_BOXES = False
    # For the entities' loss.
    keys.SEEDING.CLASS_WEIGHT = 20.0
    keys.SEEDING.L1_WEIGHT = 25.0
    keys.SEEDING.GIOU_WEIGHT = 10.0

    # A two-stage model with no detector, for boxes that come with the pictures.
    keys.GIVEN_BOXES = CfgNode()
    keys.GIVEN_BOXES.ENABLED = False
    # Embeds class names. Empty: each name gets a random vector.
    keys.GIVEN_BOXES.TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
    # Layers in which the boxes attend to each other.
    keys.GIVEN_BOXES.CONTEXT_LAYERS = 1
    # The share of photos that a step hides, so that names and geometry must do without them.
    keys.GIVEN_BOXES.PHOTO_DROPOUT = 0.4
    # Where MODEL.WEIGHTS lacks a predicate, training takes at least these steps, or 25 epochs.
    keys.GIVEN_BOXES.NEW_PREDICATE_STEPS = 1500
    # More datasets to train on, whose photos are not read. They teach names and geometry.
    keys.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS = ()

    keys.TRAIN = CfgNode()
    # The schedule where SOLVER.MAX_ITER is 0, so that it follows the dataset's size.
    keys.TRAIN.EPOCHS = 0
    keys.TRAIN.LEAST_STEPS = 0
    keys.TRAIN.LR_DROP_EPOCHS = ()
    # Learning rates, as factors of SOLVER.BASE_LR.
    keys.TRAIN.BACKBONE_LR_FACTOR = 0.1
    keys.TRAIN.SAMPLING_LR_FACTOR = 0.1
    keys.TRAIN.PRIOR_LR_FACTOR = 0.1
    # For the cascade detector's matrices, which learn sooner by Muon. 0 leaves them to AdamW.
    keys.TRAIN.MUON_LR_FACTOR = 2.0
    # A batch is split into micro-batches of at most this many pixels, padding included, whose
    # gradients accumulate. 0 chooses from the device's memory.
    keys.TRAIN.MEGAPIXELS_PER_PASS = 0.0
    # Accept pictures with more targets than there are queries, and learn those that match best.
    keys.TRAIN.ALLOW_EXTRA_TARGETS = False
    # Run the encoders through `torch.compile`, which needs a C++ compiler.
    keys.TRAIN.COMPILE = False
    keys.TRAIN.KEEP_CHECKPOINTS = 3
    # Keep `model_best.pth` by this metric of the first test set, such as "rel/k1/R@50".
    keys.TRAIN.BEST_METRIC = ""
    keys.TRAIN.COLOR_JITTER = 0.0
    # With INPUT.CROP.ENABLED, half the pictures are first resized to one of these, and cropped.
    keys.TRAIN.SIZES_BEFORE_CROP = (400, 500, 600)
    # Pairs of names that a flip swaps, beyond those that differ only by "left" and "right".
    keys.TRAIN.MIRRORED_NAMES = []

    # Empty: each test set's own.
    keys.PROTOCOL = ""
    return keys


def _pst_keys() -> CfgNode:
    keys = CfgNode()
    keys.DECODER_LAYERS = 6
    # "tensor" has the three parts only; "vector" the sum only.
    keys.QUERIES = "composite"
    # Parts and sum have their own layers, go through "shared" layers apart, or are "mixed".
    keys.STREAMS = "independent"
    keys.FACTORIZED = True
    keys.INTERACTION = "sum"
    keys.TRIPLET_HEAD = True
    keys.INFERENCE = "part"
    # Widens the decoder, and repeats the encoder's features to fit.
    keys.DECODER_WIDTH_FACTOR = 1
    return keys


def _dds_keys() -> CfgNode:
    keys = CfgNode()
    keys.OBJECT_DECODER_LAYERS = 6
    keys.RELATION_DECODER_LAYERS = 3
    # Built only if the training set has video.
    keys.TEMPORAL_LAYERS = 1
    keys.SEPARATE_ENCODERS = True
    keys.SEPARATE_DECODERS = True
    keys.RELATION_REGION = True
    # Above this IoU of subject and object, the region is their intersection, not their union.
    keys.REGION_IOU_THRESHOLD = 1.0
    keys.SHARE_QUERIES = "none"
    return keys
