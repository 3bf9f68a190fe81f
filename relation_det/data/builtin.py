"""The benchmarks by name."""

import os
from pathlib import Path

from relation_det.data.formats import FORMATS

BUILTIN = {name: read for format in FORMATS for name, read in format.names.items()}
"""For each name, a function from the root folder to the dataset."""


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS") or "datasets").expanduser().absolute()
