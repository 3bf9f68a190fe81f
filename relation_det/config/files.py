"""Config files and KEY VALUE overrides, read as data and with messages that name the mistake."""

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
from relation_det.config.defaults import CHOICES, default_config
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path

MAX_CONFIG_BYTES = 2**20
MAX_BASES = 32
# For lists that are often empty, and so cannot show what they hold.
ITEM_EXAMPLES = {
    "DATASETS.TRAIN": "",
    "DATASETS.TEST": "",
    "MODEL.RELATION.GIVEN_BOXES.LABELS_WITHOUT_PHOTOS": "",
    "SOLVER.STEPS": 0,
    "MODEL.RELATION.TRAIN.LR_DROP_EPOCHS": 0.0,
}


class _PlainYaml(yaml.SafeLoader):
    """Keys in upper case. YAML would otherwise drop a section that stands twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = Counter(key.value.upper() for key, _ in node.value if isinstance(key.value, str))
        if twice := [key for key, count in keys.items() if count > 1]:
            raise ValueError(f"{twice[0]} stands twice in one section. Merge the two.")
        return {str(k).upper(): v for k, v in super().construct_mapping(node, deep).items()}


def packaged_config(name: str) -> Path:
    """A config that ships with the package, such as "quick/pst_tiny.yaml"."""
    return Path(str(files("relation_det.configs"))) / name


def load_config(path: str | os.PathLike, overrides: Sequence[Any] = ()) -> CfgNode:
    """The defaults, then a YAML file over its `_BASE_`s, then [key, value, key, value, ...].

    A file that does not exist is looked up among the packaged configs.
    """
    cfg = default_config()
    for file, settings in _read_with_bases(_find(user_path(path), Path()), depth=0):
        for key, value in _leaves(cfg, settings):
            _assign(cfg, key, value, str(file))
    if len(overrides) % 2:
        raise InputError(f"the overrides must be KEY VALUE pairs; {overrides[-1]} has no value.")
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        _assign(cfg, key, value, "the command line")
    check_config(cfg, str(path))
    return cfg


def restore_config(stored: Mapping[str, Any], source: str) -> CfgNode:
    """A checkpoint's config. Detectron2's own keys vary by version, so unknown ones are dropped."""
    cfg = default_config()
    known = flattened(cfg)
    for key, value in _leaves(cfg, stored):
        ours = key.startswith(("MODEL.RELATION", "MODEL.PST", "MODEL.DDS"))
        if (ours or key in known) and key != "MODEL.DEVICE":
            _assign(cfg, key, value, source)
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
    bases = settings.pop("_BASE_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, str):
            raise InputError(f"{path}: _BASE_ must name a config file.")
        yield from _read_with_bases(_find(Path(base), path.parent), depth + 1)
    yield path, settings


def _leaves(node: CfgNode, settings: Mapping, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        section = node.get(name)
        if isinstance(section, CfgNode) and isinstance(value, dict | None):
            yield from _leaves(section, value or {}, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def flattened(cfg: CfgNode) -> dict[str, Any]:
    return dict(_leaves(cfg, cfg))


def _assign(cfg: CfgNode, key: str, value: Any, source: str) -> None:
    key = key.upper()
    *sections, name = key.split(".")
    node = cfg
    for section in sections:
        node = node.get(section) if isinstance(node, CfgNode) else None
    if not isinstance(node, CfgNode) or name not in node:
        nearest = difflib.get_close_matches(key, flattened(cfg), n=1, cutoff=0)[0]
        raise InputError(f"{source}: {key} is not a config key. Did you mean {nearest}?")
    try:
        node[name] = _like(node[name], value, key)
    except (TypeError, ValueError, OverflowError):
        shown = repr(value[:80]) if isinstance(value, str) else f"this {type(value).__name__}"
        is_section = isinstance(node[name], CfgNode)
        wanted = "keys under it" if is_section else f"a value like {node[name]!r}"
        raise InputError(f"{source}: {key} needs {wanted}, not {shown}.") from None


def _like(default: Any, value: Any, key: str) -> Any:
    """`value` in the type of `default`. Lossless spellings pass: 3.0 for 3, or x for (x,)."""
    if isinstance(default, str):
        if isinstance(value, dict | list | tuple):
            raise TypeError(key)
        text = "" if value in (None, "''", '""') else str(value)
        if "\0" in text:
            raise ValueError(key)
        text = str(user_path(text)) if text.startswith("~") else text
        return next((one for one in CHOICES.get(key, ()) if one.lower() == text.lower()), text)
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(value)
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
    if isinstance(default, CfgNode) or isinstance(value, dict):
        raise TypeError(key)
    return value
