"""Pair queries seeded from detected entities.

The papers' learnt queries need days to specialise. These start on two boxes and their classes,
so that the decoders have only to correct them and to name the predicate.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.boxes import relation_region, to_logits
from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.layers.queries import BOX_NAMES, Queries
from relation_det.modeling.layers.tokens import Tokens, whole_extent
from relation_det.modeling.layers.transformer import mlp
from relation_det.modeling.networks.entities import NEVER, take

GEOMETRY_FEATURES = 19
PATH_POINTS, PATH_CHANNELS = 7, 16
COLOUR_FEATURES = 3 * (PATH_POINTS + 2) + 8


class Seeds(NamedTuple):
    """The M pairs that become queries."""

    subject: Tensor  # (B, M, D)
    object: Tensor  # (B, M, D)
    pair: Tensor  # (B, M, D)
    boxes: Tensor  # (B, M, 8): the subject's, then the object's
    priors: dict[str, Tensor]  # head name -> logits (B, M, .)


def pair_geometry(boxes: Tensor) -> Tensor:
    """(..., 8) -> (..., GEOMETRY_FEATURES), each roughly within -2 to 2."""
    first, second = boxes[..., :4], boxes[..., 4:]
    sizes, other_sizes = first[..., 2:] + 1e-3, second[..., 2:] + 1e-3
    apart = second[..., :2] - first[..., :2]
    reach = (sizes + other_sizes) / 2
    shared = torch.minimum((reach - apart.abs()).clamp(min=0), torch.minimum(sizes, other_sizes))
    features = [
        boxes * 4 - 2,
        apart * 4,
        apart.norm(dim=-1, keepdim=True) * 4,
        (apart / reach).clamp(-3, 3),
        (other_sizes / sizes).log(),
        ((apart.abs() - reach) * 10).tanh(),
        (shared / sizes).prod(-1, keepdim=True) * 2,
        (shared / other_sizes).prod(-1, keepdim=True) * 2,
    ]
    return torch.cat(features, -1)


def pair_colours(thumbnail: Tensor, boxes: Tensor, path: Tensor) -> Tensor:
    """Colours along the `path` (B, M, points, 2) and in both boxes, and how the two ends differ.

    A backbone that learns from scratch to tell shapes apart is slow to pass their colours on.
    """
    steps = torch.linspace(-0.35, 0.35, 4, device=boxes.device)
    grid = torch.stack(torch.broadcast_tensors(steps, steps[:, None]), -1).flatten(0, 1)
    inside = [box[..., :2] + box[..., 2:] * grid for box in boxes[:, :, None].chunk(2, -1)]
    points = torch.cat([path, *inside], 2)
    colours = F.grid_sample(thumbnail, 2 * points - 1, align_corners=False).movedim(1, -1)
    along, first, second = colours.split([PATH_POINTS, len(grid), len(grid)], 2)
    means = first.mean(2), second.mean(2)
    gaps = (along[:, :, 0] - along[:, :, -1]).abs(), (means[0] - means[1]).abs()
    sameness = [4 * (-2 * gap.sum(-1, keepdim=True)).exp() for gap in gaps]
    return torch.cat([along.flatten(2), *means, *gaps, *sameness], -1)


class PairLayout(nn.Module):
    """Embeds how two boxes lie, and what the picture shows from one centre to the other."""

    def __init__(self, width: int, colours: bool) -> None:
        super().__init__()
        self.colours = nn.Linear(COLOUR_FEATURES, width) if colours else None
        self.narrow = nn.Linear(width, PATH_CHANNELS)
        self.embed = nn.Linear(GEOMETRY_FEATURES + PATH_POINTS * PATH_CHANNELS, width)

    def forward(self, tokens: Tokens, boxes: Tensor) -> Tensor:
        """(B, M, 8) -> (B, M, D)"""
        finest = self.narrow(tokens.levels(tokens.features)[0])
        if tokens.padding is not None:
            finest = finest.masked_fill(tokens.levels(tokens.padding)[0][..., None], 0)
        level = finest.mT.unflatten(-1, tokens.shapes[0]).float()
        filled = tokens.extents[:, 0] / whole_extent(level).flip(-1)
        steps = torch.linspace(0, 1, PATH_POINTS, device=boxes.device)[:, None]
        start, end = boxes[:, :, None, :2], boxes[:, :, None, 4:6]
        path = start + (end - start) * steps
        seen = F.grid_sample(level, 2 * path * filled[:, None, None] - 1, align_corners=False)
        layout = self.embed(torch.cat([pair_geometry(boxes), seen.movedim(1, -1).flatten(2)], -1))
        if self.colours is None or tokens.thumbnail is None:
            return layout
        return layout + self.colours(pair_colours(tokens.thumbnail, boxes, path))


class PairSeeder(nn.Module):
    """Detects entities, scores how related each two of the best are, and keeps the best pairs."""

    log_frequencies: Tensor

    def __init__(
        self,
        detector: nn.Module,
        width: int,
        things: int,
        entities: int,
        pairs: int,
        predicate_counts: Tensor,
        colours: bool,
    ) -> None:
        super().__init__()
        self.detector = detector
        self.entities, self.pairs = entities, pairs
        shares = (predicate_counts + 1) / (predicate_counts + 1).sum()
        self.register_buffer("log_frequencies", shares.log(), persistent=False)
        self.class_embedding = nn.Linear(things, width)
        self.as_subject, self.as_object = nn.Linear(width, width), nn.Linear(width, width)
        self.compared, self.contrast = nn.Linear(width, width), nn.Linear(width, width)
        self.layout = PairLayout(width, colours)
        self.combine = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.relatedness = nn.Linear(width, 1)
        nn.init.constant_(self.relatedness.bias, -3.0)

    def forward(self, tokens: Tokens) -> tuple[Seeds, Outputs]:
        """The seeds, and for their losses: the detector's outputs, `related` (B, K * K) and
        `related_boxes` (B, K, 4)."""
        detected, outputs = self.detector(tokens)
        (embeddings, logits, boxes), scores = detected.best(self.entities)
        entities = embeddings + self.class_embedding(logits[..., :-1].softmax(-1))

        both = torch.broadcast_tensors(boxes[:, :, None], boxes[:, None])
        pair_boxes = torch.cat(both, -1).flatten(1, 2)
        roles = self.as_subject(entities)[:, :, None] + self.as_object(entities)[:, None]
        compared = self.compared(entities)
        roles = roles + self.contrast((compared[:, :, None] - compared[:, None]).abs())
        pairs = self.combine(roles.flatten(1, 2) + self.layout(tokens, pair_boxes))
        related = self.relatedness(pairs)[..., 0].float()

        itself = torch.eye(self.entities, device=boxes.device) * 10 * NEVER
        rank = (scores[:, :, None] + scores[:, None] + itself).flatten(1) + F.logsigmoid(related)
        chosen = rank.topk(self.pairs).indices
        first, second = chosen // self.entities, chosen % self.entities
        subjects, objects = take(boxes, first), take(boxes, second)
        # The predicates' scores say whether a pair is real, so its classes need not.
        classes = F.pad(logits[..., :-1], (0, 1), value=10 * NEVER)
        real = (1 - logits.softmax(-1)[..., -1]).clamp(min=1e-4).log()
        is_real = (real[:, :, None] + real[:, None]).flatten(1) / 2 + F.logsigmoid(related.detach())
        priors = {
            "subject_class": take(classes, first),
            "object_class": take(classes, second),
            "predicate_class": is_real.gather(1, chosen)[..., None] + self.log_frequencies,
            "subject_box": to_logits(subjects),
            "object_box": to_logits(objects),
            "region_box": to_logits(relation_region(subjects, objects)),
        }
        seeds = Seeds(
            take(entities, first),
            take(entities, second),
            take(pairs, chosen),
            torch.cat([subjects, objects], -1),
            priors,
        )
        return seeds, {**outputs, "related": related, "related_boxes": boxes}


class SeededQueries(nn.Module):
    """Turns seeds into one query per role.

    A role starts from the "subject", the "object", the "pair", or the "layout": the boxes and
    this decoder's own tokens, with nothing of the entities' classes or embeddings.
    """

    prior_names = frozenset([*BOX_NAMES, "subject_class", "object_class"])

    def __init__(self, width: int, sources: list[str], colours: bool) -> None:
        super().__init__()
        self.sources = sources
        self.layout = PairLayout(width, colours) if "layout" in sources else None
        self.contents = nn.ModuleList(
            nn.Sequential(mlp(width, width, width), nn.LayerNorm(width)) for _ in sources
        )
        self.position = mlp(GEOMETRY_FEATURES, width, width * len(sources))

    def forward(self, tokens: Tokens, seeds: Seeds) -> Queries:
        starts = {"subject": seeds.subject, "object": seeds.object, "pair": seeds.pair}
        if self.layout is not None:
            starts["layout"] = self.layout(tokens, seeds.boxes)
        subject, object_ = seeds.boxes.chunk(2, -1)
        own_box = {"subject": subject.repeat(1, 1, 2), "object": object_.repeat(1, 1, 2)}
        content = [
            layer(starts[source]) for layer, source in zip(self.contents, self.sources, strict=True)
        ]
        position = self.position(pair_geometry(seeds.boxes)).chunk(len(self.sources), -1)
        return Queries(
            torch.stack(content, 1),
            torch.stack(position, 1),
            torch.stack([own_box.get(source, seeds.boxes) for source in self.sources], 1),
            [seeds.priors] * len(self.sources),
        )
