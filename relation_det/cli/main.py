"""The `relation-det` command.

Each subcommand is a module of this package with `add_arguments(parser)` and `run(args)`. It
imports the heavy libraries inside `run`, so that `--help` and `evaluate` start without them.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from relation_det.metrics.errors import InputError

COMMANDS = ["train", "predict", "evaluate", "inspect", "convert", "export", "demo"]
USER_MISTAKE = 2
INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="relation-det",
        description="Find <subject, predicate, object> triplets in photos and video.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        if not find_spec(f"relation_det.cli.{name}"):
            continue
        module = import_module(f"relation_det.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        return args.run(args) or 0
    except (InputError, OSError) as error:
        message = str(error)
    except ModuleNotFoundError as error:
        message = (
            f"this command needs {error.name}, which is not installed.\nIn a clone of "
            'relation_det, run `make env`; or, beside Detectron2, `pip install ".[models,export]"`.'
        )
    except KeyboardInterrupt:
        return INTERRUPTED
    print(f"relation-det {args.command}: {message}", file=sys.stderr)
    return USER_MISTAKE
