"""Text embeddings of class names."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relation_det.data.box_inputs import NameEmbeddings
from relation_det.modeling.layers.heads import NAME_SIZE
from relation_det.utils.errors import InputError
from relation_det.utils.names import plain_name
from relation_det.weights.hub import load_pretrained

MOST_TOKENS = 32


class NameEmbedder:
    """Loads the text encoder, a hub name or a folder, only for a name that is new to it."""

    def __init__(self, encoder: str) -> None:
        self.encoder = encoder
        self.embeddings = NameEmbeddings(NAME_SIZE, self._encode if encoder else None)

    def remember(self, names: Sequence[str], embeddings: Tensor) -> None:
        for name, embedding in zip(names, embeddings.cpu().float().numpy(), strict=True):
            if embedding.any():
                self.embeddings.known[plain_name(name)] = embedding.copy()

    def __call__(self, names: Sequence[str]) -> Tensor:
        """(names, NAME_SIZE), each of length 1."""
        return torch.from_numpy(self.embeddings(names))

    @torch.no_grad()
    def _encode(self, name: str) -> np.ndarray:
        tokenizer, model = text_encoder(self.encoder)
        tokens = tokenizer(name, truncation=True, max_length=MOST_TOKENS, return_tensors="pt")
        with torch.autocast("cpu", enabled=False):
            return model(**tokens).last_hidden_state[0].sum(0).numpy()


@cache
def text_encoder(source: str) -> tuple[Any, Any]:
    """The tokenizer and the model."""
    with torch.random.fork_rng([]):
        tokenizer, model = (
            load_pretrained(kind, source) for kind in ("AutoTokenizer", "AutoModel")
        )
    if model.config.hidden_size != NAME_SIZE:
        raise InputError(
            f"{source}: gives {model.config.hidden_size} numbers a name, not {NAME_SIZE}."
        )
    return tokenizer, model.eval()
