"""Bipartite matching and the set loss (PST, eq. 6-8; DDS, eq. 3 and 4)."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from relation_det.modeling.boxes import iou
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.losses.targets import Targets, Totals
from relation_det.modeling.losses.terms import FORBIDDEN, Match, Term

HIT_IOU = 0.5


@torch.no_grad()
def match_queries(
    terms: Sequence[Term], outputs: Outputs, targets: Targets, repeats: int = 1
) -> Match:
    """The cheapest match of `repeats` queries to each target, in each layer and picture.

    It takes one copy to the host.
    """
    total = torch.as_tensor(sum(term.cost(outputs, targets.values) for term in terms))
    # A diverged model must reach the loss, where the trainer reports it.
    costs = total.nan_to_num(0.0, 1e6, -1e6).cpu().numpy()
    found = []
    for layer, picture in np.ndindex(costs.shape[:2]):
        cost = costs[layer, picture, :, : targets.counts[picture]].repeat(repeats, axis=1)
        queries, chosen = linear_sum_assignment(cost)
        places = np.broadcast_arrays(layer, picture, queries, chosen // repeats)
        found.append(np.stack(places)[:, cost[queries, chosen] < FORBIDDEN / 2])
    indices = torch.from_numpy(np.concatenate(found, axis=1))
    return Match(*indices.to(total.device, non_blocking=True))


def set_losses(
    terms: Sequence[Term], outputs: Outputs, targets: Targets, totals: Totals, repeats: int = 1
) -> dict[str, Tensor]:
    """Weighted losses, summed over the layers. Terms that give the same name are added up."""
    match = match_queries(terms, outputs, targets, repeats)
    losses: dict[str, Tensor] = {}
    for term in terms:
        for name, loss in term.loss(outputs, targets.values, match, totals).items():
            losses[name] = losses[name] + loss if name in losses else loss
    return losses


def relatedness_loss(outputs: Outputs, pairs: Targets, totals: Totals) -> Tensor:
    """Teaches the seeder which two of its boxes hit the boxes of a true pair."""
    boxes = outputs["related_boxes"][:, :, None]
    # Padding repeats the first entity's box, so it has to be masked.
    real = torch.arange(pairs.values["subject_box"].shape[1]) < torch.tensor(pairs.counts)[:, None]
    subjects, objects = (
        (iou(boxes, pairs.values[name][:, None]) >= HIT_IOU).float()
        for name in ("subject_box", "object_box")
    )
    hits = (subjects * real[:, None].to(boxes.device, non_blocking=True)) @ objects.mT
    labels = (hits > 0).flatten(1).float()
    loss = F.binary_cross_entropy_with_logits(outputs["related"], labels, reduction="sum")
    return loss / max(totals.targets, totals.pictures)
