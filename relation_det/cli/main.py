"""The `relation-det` command.

Each subcommand is a module of this package with `add_arguments(parser)` and `run(args)`. It
imports the heavy libraries inside `run`, so that `--help` and `evaluate` start without them.
"""

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from relation_det.cli.status import exit_status
from relation_det.utils.signals import on_signals

COMMANDS = ["train", "predict", "evaluate", "calibrate", "inspect", "convert", "export", "demo"]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="relation-det",
        description="Find <subject, predicate, object> triplets in photos and video.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f"relation_det.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument(
            "--import",
            action="append",
            default=[],
            dest="extensions",
            metavar="MODULE",
            help="a .py file or module that registers your own parts, datasets or config keys",
        )
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # class names can be in any script
    args = build_parser().parse_args(argv)
    with on_signals([signal.SIGTERM], _interrupt):
        return exit_status(args.command, partial(_run, args))


def _run(args: argparse.Namespace) -> object:
    for source in args.extensions:
        import_module("relation_det.config.extensions").import_extension(source)
    return args.run(args)


def _interrupt(_: int) -> None:
    """SIGTERM ends a command as Ctrl-C does, with its files closed."""
    raise KeyboardInterrupt
