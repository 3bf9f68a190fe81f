"""Our checkpoint: weights, with the config and classes that rebuild their model."""

import argparse
import os
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.utils.files import AnyPath, atomic_write
from relation_det.weights.hub import is_hub_name
from relation_det.weights.migrations import from_version_1
from relation_det.weights.model_zoo import read_model_zoo_file
from relation_det.weights.names import STARTER
from relation_det.weights.provenance import Provenance

FORMAT_VERSION = 2
# Under it, the header stands in a safetensors file's metadata, and in a state dict's.
HEADER_KEY = "relation_det"

# DETR's and QPIC's trainers store their arguments. Detectron2's own loader needs this too.
torch.serialization.add_safe_globals([argparse.Namespace])


@dataclass
class Checkpoint:
    weights: dict[str, Tensor]
    config: dict[str, Any]
    vocabulary: Vocabulary
    # What a resumed run needs: optimiser, step, video state. Empty in a finished model.
    training: dict[str, Any] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)
    # What scoring these very weights found, as plain data: their precision by threshold.
    calibration: dict[str, Any] = field(default_factory=dict)

    def header(self) -> dict[str, Any]:
        """All but the tensors, as plain values."""
        return msgspec.to_builtins(
            {
                "format_version": FORMAT_VERSION,
                "config": _without_folders(self.config),
                "vocabulary": self.vocabulary,
                "provenance": self.provenance,
                "calibration": self.calibration,
            }
        )

    def save(self, path: AnyPath) -> None:
        with atomic_write(path) as file:
            self.write(file, Path(path))

    def write(self, file: BinaryIO, path: Path) -> None:
        """As .safetensors if the name says so, otherwise for `torch.load(weights_only=True)`."""
        weights = {name: value.detach().cpu().contiguous() for name, value in self.weights.items()}
        if broken := [name for name, value in weights.items() if not value.isfinite().all()]:
            raise InputError(
                f"{path} was not saved: {len(broken)} of {len(weights)} tensors are not finite, "
                f"such as {broken[0]}. Training has diverged: lower SOLVER.BASE_LR, and --resume."
            )
        header = self.header()
        if path.suffix.lower() == ".safetensors":
            metadata = {HEADER_KEY: msgspec.json.encode(header).decode()}
            file.write(safetensors.torch.save(weights, metadata))
            return
        training = {"training": self.training} if self.training else {}
        try:
            torch.save({**header, "model": weights, **training}, file)
        except RuntimeError as error:  # how torch reports a full disk
            raise OSError(f"{path}: could not be written. Is the disk full?") from error

    @classmethod
    def from_contents(cls, contents: Mapping[str, Any], source: str) -> "Checkpoint":
        if "format_version" not in contents:
            raise InputError(f"{source}: is not a checkpoint of relation_det.")
        if contents["format_version"] not in (1, FORMAT_VERSION):
            raise InputError(
                f"{source}: has format version {contents['format_version']!r}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade relation_det."
            )
        try:
            vocabulary = msgspec.convert(contents.get("vocabulary"), Vocabulary)
            config = msgspec.convert(contents.get("config"), dict[str, Any])
            # Checkpoints from before provenance was kept say only what they started from.
            start = {"from_starter": config.get("MODEL", {}).get("WEIGHTS") == STARTER}
            provenance = msgspec.convert(contents.get("provenance", start), Provenance)
            calibration = msgspec.convert(contents.get("calibration", {}), dict[str, Any])
        except msgspec.ValidationError as error:
            raise InputError(f"{source}: its config or classes are damaged: {error}.") from None
        weights = tensors_of(contents, source)
        if contents["format_version"] == 1:
            weights = from_version_1(weights)
        training = contents.get("training", {})
        return cls(weights, config, vocabulary, training, provenance, calibration)


def _without_folders(config: dict[str, Any]) -> dict[str, Any]:
    """Models get shared, and need not say where things lay on the machine that trained them."""

    def name_of(path: str) -> str:
        return path if is_hub_name(path) else Path(path).name

    config = msgspec.to_builtins(config)
    model, trunk = config["MODEL"], config["MODEL"]["RELATION"]["TRUNK"]
    config["OUTPUT_DIR"] = trunk["CACHE_DIR"] = ""
    given = model["RELATION"].get("GIVEN_BOXES", {"LABELS_WITHOUT_PHOTOS": []})
    for section, key in (
        (model, "WEIGHTS"),
        (model["RELATION"], "BACKBONE_WEIGHTS"),
        (trunk, "DINO_WEIGHTS"),
        (given, "TEXT_ENCODER"),
    ):
        section[key] = name_of(section.get(key, ""))
    for section, key in (
        (config["DATASETS"], "TRAIN"),
        (config["DATASETS"], "TEST"),
        (given, "LABELS_WITHOUT_PHOTOS"),
    ):
        section[key] = [Path(name).name for name in section[key]]
    return config


def read_contents(path: str | os.PathLike) -> dict[str, Any]:
    """What a .pth, .safetensors or .pkl file holds, with the tensors of the last two under "model".

    Detectron2's checkpointer saves our header inside the state dict, from where it is lifted.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: no such checkpoint.")
    if Path(path).suffix.lower() == ".pkl":
        return {"model": read_model_zoo_file(Path(path))}
    try:
        if Path(path).suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                header = msgspec.json.decode((file.metadata() or {}).get(HEADER_KEY, "{}"))
            contents = {**header, "model": safetensors.torch.load_file(path)}
        else:
            contents = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: is not a checkpoint of tensors and plain values. Anything else could run "
            "code, so it is not opened."
        ) from None
    except Exception:  # damaged bytes raise nearly any type
        raise InputError(
            f"{path}: is damaged, cut off, or not a checkpoint. Copy it again."
        ) from None
    if not isinstance(contents, dict):
        raise InputError(f"{path}: holds a {type(contents).__name__}, not a checkpoint.")
    weights = contents.get("model", contents)
    header = _header_in(getattr(weights, "_metadata", None))
    if header and "format_version" not in contents:
        return (contents if "model" in contents else {"model": weights}) | header
    return contents


def _header_in(metadata: Any) -> dict[str, Any]:
    for key in ("", HEADER_KEY):
        metadata = metadata.get(key) if isinstance(metadata, dict) else None
    return metadata if isinstance(metadata, dict) else {}


def tensors_of(contents: Mapping[str, Any], source: str) -> dict[str, Tensor]:
    weights = contents.get("model", contents.get("state_dict", contents))
    named = isinstance(weights, dict) and all(isinstance(name, str) for name in weights)
    if not named or not all(isinstance(value, Tensor) for value in weights.values()):
        raise InputError(f"{source}: holds no model weights.")
    return dict(weights)
