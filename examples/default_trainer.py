"""Detectron2's usual training script, for any of our configs. See docs/detectron2.md.

python examples/default_trainer.py --config-file configs/quick/pst_tiny.yaml \\
    DATASETS.TRAIN '["train.json"]' DATASETS.TEST '["test.json"]'
"""

from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data import build_detection_test_loader, build_detection_train_loader
from detectron2.engine import DefaultTrainer, default_argument_parser, default_setup, launch

from relation_det import RelationEvaluator, RelationMapper, add_relation_config, build_optimizer


class Trainer(DefaultTrainer):
    @classmethod
    def build_optimizer(cls, cfg, model):
        return build_optimizer(cfg, model)

    @classmethod
    def build_train_loader(cls, cfg):
        return build_detection_train_loader(cfg, mapper=RelationMapper(cfg, True))

    @classmethod
    def build_test_loader(cls, cfg, dataset_name):
        mapper = RelationMapper(cfg, False, dataset_name)
        return build_detection_test_loader(cfg, dataset_name, mapper=mapper)

    @classmethod
    def build_evaluator(cls, cfg, dataset_name):
        return RelationEvaluator(dataset_name, protocol=cfg.MODEL.RELATION.PROTOCOL or None)


def main(args):
    cfg = get_cfg()
    add_relation_config(cfg)
    cfg.merge_from_file(args.config_file, allow_unsafe=False)
    cfg.merge_from_list(args.opts)
    cfg.freeze()
    default_setup(cfg, args)

    if args.eval_only:
        model = Trainer.build_model(cfg)
        DetectionCheckpointer(model).load(cfg.MODEL.WEIGHTS)
        return Trainer.test(cfg, model)
    trainer = Trainer(cfg)
    # Detectron2 0.6 would resume with a fresh optimiser.
    trainer.checkpointer.add_checkpointable("optimizer", trainer.optimizer)
    trainer.resume_or_load(resume=args.resume)
    return trainer.train()


if __name__ == "__main__":
    args = default_argument_parser().parse_args()
    launch(main, args.num_gpus, args.num_machines, args.machine_rank, args.dist_url, (args,))
