"""Train a model by a config, or score one with --eval-only."""

import argparse
from collections.abc import Callable
from functools import partial

from relation_det.cli.status import exit_status
from relation_det.utils.memory import reuse_freed_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", required=True, metavar="YAML", help="such as configs/vrd/pst_R_50.yaml")
    add("--resume", action="store_true", help="go on from OUTPUT_DIR's newest checkpoint")
    add("--eval-only", action="store_true", help="score MODEL.WEIGHTS on DATASETS.TEST")
    add("--num-gpus", type=int, default=1, help="processes on each machine; CPUs work too")
    add("--num-machines", type=int, default=1)
    add("--machine-rank", type=int, default=0, help="this machine's number, from 0")
    add("--dist-url", default="auto", help="tcp://FIRST_MACHINE:PORT, for several machines")
    add("overrides", nargs="*", metavar="KEY VALUE", help="config keys to change")


def run(args: argparse.Namespace) -> int:
    from relation_det.config.files import load_config
    from relation_det.engine.launch import launch
    from relation_det.engine.run import evaluate_only, train

    cfg = load_config(args.config_file, args.overrides)
    work = partial(evaluate_only, cfg) if args.eval_only else partial(train, cfg, args.resume)
    on_gpu = cfg.MODEL.DEVICE.startswith("cuda")
    place = args.num_gpus, args.num_machines, args.machine_rank, args.dist_url
    return launch(partial(_in_each_process, work, args.extensions), on_gpu, *place)


def _in_each_process(work: Callable[[], object], extensions: list[str]) -> int:
    from relation_det.config.extensions import import_extension

    for source in extensions:  # a process that is spawned has registered nothing
        import_extension(source)
    reuse_freed_memory()
    return exit_status("train", work)
