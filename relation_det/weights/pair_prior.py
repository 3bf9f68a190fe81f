"""The pair prior that ships with the package. VRD's training labels taught it, and no photo."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors.torch
from torch import Tensor

PAIR_PRIOR = Path(__file__).with_name("pair_prior.safetensors")
PRIORS_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def write_pair_prior(weights: Mapping[str, Tensor], predicates: Sequence[str]) -> None:
    halves = {name: one.half() for name, one in weights.items() if not name.endswith(".names")}
    safetensors.torch.save_file(halves, PAIR_PRIOR, {"predicates": json.dumps(list(predicates))})


def read_pair_prior() -> tuple[dict[str, Tensor], list[str]]:
    """The weights, and the predicates of their rows."""
    with safetensors.safe_open(PAIR_PRIOR, "pt") as file:
        return safetensors.torch.load_file(PAIR_PRIOR), json.loads(file.metadata()["predicates"])
