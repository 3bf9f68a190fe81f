"""Where the decoders look (PST, figure 6; DDS, figure 5)."""

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from relation_det.data.mapper import Sample
from relation_det.modeling.meta_arch.model import RelationModel


@torch.no_grad()
def attention_maps(model: RelationModel, sample: Sample) -> dict[str, Tensor]:
    """Role -> (layers, pairs, h, w), with the pairs in the order of the model's "relations"."""
    seen: dict[tuple[str, ...], list[Tensor]] = defaultdict(list)

    def record(roles: tuple[str, ...], attention: Any, arguments: tuple) -> None:
        seen[roles].append(attention.attention_map(*arguments)[0])

    with ExitStack() as hooks:
        for decoder, names in model.network.decoder.attention_roles():
            for layer in decoder.layers:
                attention = layer.get_submodule("cross_attention.inner")
                hooks.enter_context(
                    attention.register_forward_pre_hook(partial(record, tuple(names)))
                )
        outputs = model.run_network([sample])
    order = torch.from_numpy(model.read(outputs, 0, sample)[1])
    queries = next(outputs[name] for name in outputs if name.endswith("predicate_class")).shape[2]

    maps: dict[str, Tensor] = {}
    for roles, calls in seen.items():
        by_role = torch.cat(calls).unflatten(0, (-1, len(roles), queries))
        maps |= {role: by_role[:, index, order].cpu() for index, role in enumerate(roles)}
    return maps
