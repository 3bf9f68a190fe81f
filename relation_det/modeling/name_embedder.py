"""Text embeddings of class names."""

import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.layers.heads import NAME_SIZE
from relation_det.utils.errors import InputError
from relation_det.utils.names import plain_name
from relation_det.weights.hub import load_pretrained

_MOST_TOKENS = 32


class NameEmbedder:
    """Embeds each name once, and loads the text encoder only for a name that is new to it.

    With no encoder, each name gets a random direction of its own.
    """

    def __init__(self, encoder: str) -> None:
        self.encoder = encoder
        self._known: dict[str, Tensor] = {}

    def remember(self, names: Sequence[str], embeddings: Tensor) -> None:
        for name, embedding in zip(names, embeddings.cpu(), strict=True):
            if embedding.any():
                self._known[plain_name(name)] = embedding.clone()

    def __call__(self, names: Sequence[str]) -> Tensor:
        """(names, NAME_SIZE), each of length 1."""
        plain = list(map(plain_name, names))
        if new := sorted(set(plain) - self._known.keys()):
            self.remember(new, F.normalize(self._encode(new), dim=1))
        return (
            torch.stack([self._known[name] for name in plain])
            if plain
            else torch.zeros(0, NAME_SIZE)
        )

    @torch.no_grad()
    def _encode(self, names: list[str]) -> Tensor:
        if not self.encoder:
            seeded = (torch.Generator().manual_seed(zlib.crc32(name.encode())) for name in names)
            return torch.stack([torch.randn(NAME_SIZE, generator=one) for one in seeded])
        tokenizer, model = _text_encoder(self.encoder)
        sums = []
        for name in names:  # one by one, so that a name's embedding depends on no other
            tokens = tokenizer(name, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
            with torch.autocast("cpu", enabled=False):
                sums.append(model(**tokens).last_hidden_state[0].sum(0))
        return torch.stack(sums)


@cache
def _text_encoder(source: str) -> tuple[Any, Any]:
    with torch.random.fork_rng([]):
        tokenizer, model = (
            load_pretrained(kind, source) for kind in ("AutoTokenizer", "AutoModel")
        )
    if model.config.hidden_size != NAME_SIZE:
        raise InputError(
            f"{source}: gives {model.config.hidden_size} numbers a name, not {NAME_SIZE}."
        )
    return tokenizer, model.eval()
