"""Files of weights from the model hub."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path

HUB_FILE = "model.safetensors"
# What the starter model and the configs were made with. A model's main branch can change.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
_HUB_NAME = re.compile(r"[\w-]+/[\w.-]+")
_FILE_SUFFIXES = {".pth", ".pt", ".bin", ".pkl", ".ckpt", ".safetensors", ".onnx"}


def is_hub_name(source: str | os.PathLike) -> bool:
    """Such as facebook/detr-resnet-50. A mistyped local path must not be sent to the hub."""
    path = Path(source)
    local = path.suffix.lower() in _FILE_SUFFIXES or path.parent.exists()
    return bool(_HUB_NAME.fullmatch(str(source))) and not local


def weights_file(source: str | os.PathLike) -> Path:
    """A file; a folder as the hub lays it out; or, downloaded once, a hub name or an address that
    Detectron2 knows, such as detectron2://ImageNetPretrained/MSRA/R-50.pkl."""
    if "://" in str(source):
        from detectron2.utils.file_io import PathManager

        return Path(PathManager.get_local_path(str(source)))
    if not is_hub_name(source):
        path = user_path(source)
        return path / HUB_FILE if (path / HUB_FILE).is_file() else path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = REVISIONS.get(str(source))
    if isinstance(cached := try_to_load_from_cache(str(source), HUB_FILE, revision=revision), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(str(source), HUB_FILE, revision=revision))
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise InputError(
            f"{source}: is no local file, and could not be downloaded from the model hub "
            f"({type(error).__name__}). Check the name and the connection."
        ) from None


def load_pretrained(kind: str, source: str | os.PathLike) -> Any:
    """`transformers.<kind>.from_pretrained`, from a folder or the hub, with none of its code."""
    import transformers

    is_folder = user_path(source).is_dir()
    if not is_folder and not is_hub_name(source):
        raise InputError(f"{source}: is neither a model's folder nor a name on the model hub.")
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity(logging.ERROR)
    place = str(user_path(source) if is_folder else source)
    options = {"revision": REVISIONS.get(place, "main"), "trust_remote_code": False}
    try:
        with suppress(OSError):  # what was downloaded before needs no connection
            return getattr(transformers, kind).from_pretrained(
                place, local_files_only=True, **options
            )
        return getattr(transformers, kind).from_pretrained(place, **options)
    except Exception as error:  # the hub's client raises those of its HTTP library too
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{source}: could not be loaded ({reason}). Check the name.") from None
