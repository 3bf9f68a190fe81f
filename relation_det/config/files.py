"""Config files and KEY VALUE overrides, read as data and with messages that name the mistake.

yacs merges them, as in any Detectron2 script. We first mend spellings that it would refuse.
"""

import ast
import difflib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode

from relation_det.config.checks import check_config
from relation_det.config.defaults import CHOICES, PAPERS, default_config, flattened
from relation_det.config.unused import OF_OTHER_MODELS
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path

MAX_CONFIG_BYTES = 2**20
MAX_BASES = 32
# For lists that are often empty, and so cannot show what they hold.
ITEM_EXAMPLES = {
    "DATASETS.TRAIN": "",
    "DATASETS.TEST": "",
    "MODEL.RELATION.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS": "",
    "MODEL.RELATION.IN_FEATURES": "",
    "MODEL.FPN.IN_FEATURES": "",
    "SOLVER.STEPS": 0,
    "MODEL.RELATION.TRAIN.LR_DROP_EPOCHS": 0.0,
}
NUMBER_OR_NONE = "SOLVER.WEIGHT_DECAY_NORM", "SOLVER.WEIGHT_DECAY_BIAS"
SPELLINGS = CHOICES | {"MODEL.META_ARCHITECTURE": PAPERS}


class _PlainYaml(yaml.SafeLoader):
    """YAML would otherwise drop a section that stands twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = Counter(key.value.upper() for key, _ in node.value if isinstance(key.value, str))
        if twice := [key for key, count in keys.items() if count > 1]:
            raise ValueError(f"{twice[0]} stands twice in one section. Merge the two.")
        return {str(k): v for k, v in super().construct_mapping(node, deep).items()}


def packaged_config(name: str) -> Path:
    """A config that ships with the package, such as "quick/pst_tiny.yaml"."""
    return Path(str(files("relation_det.configs"))) / name


def load_config(path: str | os.PathLike, overrides: Sequence[Any] = ()) -> CfgNode:
    """The defaults, then a YAML file over its `_BASE_`s, then [key, value, key, value, ...].

    A file that does not exist is looked up among the packaged configs.
    """
    cfg = default_config()
    for file, settings in _read_with_bases(_find(user_path(path), Path()), depth=0):
        merge_settings(cfg, settings, str(file))
    if len(overrides) % 2:
        raise InputError(f"the overrides must be KEY VALUE pairs; {overrides[-1]} has no value.")
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        merge_settings(cfg, {key: value}, "the command line")
    check_config(cfg, str(path))
    return cfg


def restore_config(stored: Mapping[str, Any], source: str) -> CfgNode:
    """A checkpoint's config. Undeclared keys are kept, since a user's parts may read them."""
    cfg = default_config()
    cfg.set_new_allowed(True)
    for ours in (cfg.MODEL.RELATION, cfg.MODEL.PST, cfg.MODEL.DDS):
        ours.set_new_allowed(stored.get("MODEL", {}).get("META_ARCHITECTURE") not in PAPERS)
    settings = flattened(stored)
    unused = tuple(OF_OTHER_MODELS) * (settings.get("MODEL.META_ARCHITECTURE") in PAPERS)
    kept = {k: v for k, v in settings.items() if not k.startswith(("MODEL.DEVICE", *unused))}
    merge_settings(cfg, {k: repr(v) if isinstance(v, str) else v for k, v in kept.items()}, source)
    cfg.set_new_allowed(False)
    check_config(cfg, source)
    return cfg


def _find(path: Path, folder: Path) -> Path:
    packaged = packaged_config(path.as_posix().removeprefix("configs/"))
    for candidate in (folder / user_path(path), packaged):
        if candidate.is_file():
            return candidate
    raise InputError(f"{folder / path}: no such config file, here or among the packaged ones.")


def _read_with_bases(path: Path, depth: int) -> Iterator[tuple[Path, dict]]:
    if depth > MAX_BASES:
        raise InputError(f"{path}: its _BASE_ files go round in a circle.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path}: larger than 1 MiB, so it is not a config file.")
    try:
        settings = yaml.load(path.read_bytes(), _PlainYaml) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not plain YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a config is a YAML file of `KEY: value` lines.")
    bases = settings.pop(_declared(settings, "_BASE_"), [])
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, str):
            raise InputError(f"{path}: _BASE_ must name a config file.")
        yield from _read_with_bases(_find(Path(base), path.parent), depth + 1)
    yield path, settings


def merge_settings(cfg: CfgNode, settings: Mapping[str, Any], source: str, at: str = "") -> None:
    """Keys may be nested or dotted, in any letter case."""
    for key, value in settings.items():
        names, default = _look_up(cfg, at + key, source)
        if isinstance(default, CfgNode) and isinstance(value, dict | None):
            merge_settings(cfg, value or {}, source, f"{at}{key}.")
            continue
        key = ".".join(names)
        try:
            mended = _like(default, value, key)
            # yacs reads text as a Python literal, so "2024" would become a number.
            update = repr(mended) if isinstance(mended, str) else mended
            for name in reversed(names):
                update = CfgNode({name: update})
            cfg.merge_from_other_cfg(update)
        except (TypeError, ValueError, OverflowError, AssertionError):
            shown = repr(value[:80]) if isinstance(value, str) else f"this {type(value).__name__}"
            is_section = isinstance(default, CfgNode)
            wanted = "keys under it" if is_section else f"a value like {default!r}"
            raise InputError(f"{source}: {key} needs {wanted}, not {shown}.") from None


def _declared(section: Mapping[str, Any], name: str) -> str:
    alike = (one for one in section if one.upper() == name.upper())
    return name if name in section else next(alike, name)


def _look_up(cfg: CfgNode, key: str, source: str) -> tuple[list[str], Any]:
    """The key's parts as they are declared, and its value now: None in a section open to any."""
    names: list[str] = []
    node = cfg
    for part in key.split("."):
        is_section = isinstance(node, CfgNode)
        name = _declared(node, part) if is_section else part
        if is_section and name not in node and node.is_new_allowed():
            return [*names, *key.split(".")[len(names) :]], None
        if not is_section or name not in node:
            nearest = difflib.get_close_matches(key.upper(), flattened(cfg), n=1, cutoff=0)[0]
            raise InputError(
                f"{source}: {key} is not a config key. Did you mean {nearest}?\n"
                "For a key of your own, --import the module whose add_*_config declares it."
            )
        names.append(name)
        node = node[name]
    return names, node


def _like(default: Any, value: Any, key: str) -> Any:
    """`value` in the type of `default`. Lossless spellings pass: 3.0 for 3, or x for (x,)."""
    decoded = value
    if isinstance(value, str):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            decoded = ast.literal_eval(value)
    if isinstance(default, str):
        if isinstance(value, dict | list | tuple):
            raise TypeError(key)
        text = decoded if isinstance(decoded, str) else "" if value is None else str(value)
        if "\0" in text:
            raise ValueError(key)
        text = str(user_path(text)) if text.startswith("~") else text
        return next((one for one in SPELLINGS.get(key, ()) if one.lower() == text.lower()), text)
    value = decoded
    if key in NUMBER_OR_NONE:
        return None if value is None else float(value)
    if isinstance(default, tuple | list):
        items = value if isinstance(value, tuple | list) else [] if value in ("", None) else [value]
        if (example := ITEM_EXAMPLES.get(key, default[0] if default else None)) is not None:
            items = [_like(example, item, key) for item in items]
        return type(default)(items)
    if isinstance(default, bool):
        return bool(["false", "true"].index(str(value).lower()))
    if isinstance(default, int | float):
        if isinstance(value, bool) or (isinstance(default, int) and int(value) != value):
            raise ValueError(key)
        return type(default)(value)
    if isinstance(default, CfgNode):
        raise TypeError(key)
    return value
