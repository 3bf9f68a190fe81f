"""A LazyConfig, in the layout that Detectron2's tools/lazyconfig_train_net.py trains.

A small DDS on a pretrained ResNet-18, for the drawn pictures of `make demo`.
"""

from detectron2 import data, solver
from detectron2.config import LazyCall as L
from detectron2.data.transforms import ResizeShortestEdge
from fvcore.common.param_scheduler import CosineParamScheduler
from omegaconf import OmegaConf

from relation_det import RelationEvaluator, RelationMapper, register_relation_dataset
from relation_det.engine.optimizer import ClippedAdamW
from relation_det.modeling import DDS
from relation_det.modeling.backbones import TimmBackbone

register_relation_dataset("my_train", "train.json")
register_relation_dataset("my_test", "test.json")

model = L(DDS)(
    vocabulary="my_train",
    backbone=L(TimmBackbone)(name="resnet18.a1_in1k"),
    hidden_dim=64,
    attention_heads=4,
    feedforward_dim=128,
    attention="deformable",
    in_features=["stride8", "stride16"],
    levels=2,
    encoder_layers=1,
    object_decoder_layers=1,
    relation_decoder_layers=1,
    num_queries=24,
    seeding={"enabled": True, "entities": 10, "colours": True},
    min_size_test=128,
)

resize = [L(ResizeShortestEdge)(short_edge_length="${model.min_size_test}", max_size=1333)]
dataloader = OmegaConf.create()
dataloader.train = L(data.build_detection_train_loader)(
    dataset=L(data.get_detection_dataset_dicts)(names="my_train"),
    mapper=L(RelationMapper)(is_train=True, augmentations=resize),
    total_batch_size=16,
)
dataloader.test = L(data.build_detection_test_loader)(
    dataset=L(data.get_detection_dataset_dicts)(names="my_test", filter_empty=False),
    mapper=L(RelationMapper)(is_train=False, augmentations=resize),
)
dataloader.evaluator = L(RelationEvaluator)(dataset_name="my_test")

optimizer = L(ClippedAdamW)(
    params=L(solver.get_default_optimizer_params)(), lr=1e-3, weight_decay=1e-4, max_norm=0.1
)
lr_multiplier = L(CosineParamScheduler)(start_value=1, end_value=0)
train = {
    "output_dir": "output/lazy",
    "init_checkpoint": "",
    "max_iter": 1400,
    "device": "cpu",
    "amp": {"enabled": False},
    "ddp": {"broadcast_buffers": False},
    "checkpointer": {"period": 500, "max_to_keep": 3},
    "eval_period": 0,
    "log_period": 20,
}
