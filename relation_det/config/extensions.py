"""Users' own modules, which register backbones, models, detectors and datasets, and add keys."""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from detectron2.config import CfgNode

from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path

KEY_ADDERS: dict[Callable[[CfgNode], None], None] = {}
"""The imported modules' functions that declare config keys, in order."""


def import_extension(source: str) -> None:
    """Import a .py file, or a module by its name. Its functions that are named as Detectron2's
    projects name them, such as `add_swin_config(cfg)`, are then called on every config we read."""
    folder, name = Path.cwd(), source
    if source.endswith(".py"):
        if not (path := user_path(source).absolute()).is_file():
            raise InputError(f"{source}: no such file to import.")
        folder, name = path.parent, path.stem
    if not all(name.split(".")):
        raise InputError(f"{source}: is neither a .py file nor a module's name.")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that it hides no library
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"{source}: could not be imported ({error}).") from None
    if source.endswith(".py") and Path(module.__file__ or "").resolve() != path.resolve():
        raise InputError(f"{source}: another module is already called {name}. Rename the file.")
    for attribute, value in vars(module).items():
        if re.fullmatch(r"add_(\w+_)?config", attribute) and attribute != "add_relation_config":
            KEY_ADDERS[value] = None
