"""Bipartite matching of queries to targets (PST, eq. 6; DDS, eq. 3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.losses.targets import Targets
from relation_det.modeling.losses.terms import FORBIDDEN, Match, Term


@dataclass(frozen=True)
class HungarianMatcher:
    """The cheapest match of `repeats` queries to each target, in each layer and picture."""

    terms: Sequence[Term]
    repeats: int = 1

    @torch.no_grad()
    def __call__(self, outputs: Outputs, targets: Targets) -> Match:
        """It takes one copy to the host."""
        total = torch.as_tensor(sum(term.cost(outputs, targets.values) for term in self.terms))
        # A diverged model must reach the loss, where the trainer reports it.
        costs = total.nan_to_num(0.0, 1e6, -1e6).cpu().numpy()
        from scipy.optimize import linear_sum_assignment  # prediction is spared its import

        found = []
        for layer, picture in np.ndindex(costs.shape[:2]):
            cost = costs[layer, picture, :, : targets.counts[picture]].repeat(self.repeats, axis=1)
            queries, chosen = linear_sum_assignment(cost)
            places = np.broadcast_arrays(layer, picture, queries, chosen // self.repeats)
            found.append(np.stack(places)[:, cost[queries, chosen] < FORBIDDEN / 2])
        indices = torch.from_numpy(np.concatenate(found, axis=1))
        return Match(*indices.to(total.device, non_blocking=True))
