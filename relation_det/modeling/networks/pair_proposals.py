"""Pair proposals: the queries of a two-stage model.

The papers' learnt queries need days to specialise. These start on two boxes and their classes,
so that the decoders have only to correct them and to name the predicate.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.boxes import points_in, relation_region, to_logits
from relation_det.modeling.layers.queries import BOX_NAMES, Queries
from relation_det.modeling.layers.tokens import ImageFeatures, Tokens
from relation_det.modeling.layers.transformer import mlp
from relation_det.modeling.networks.entities import NEVER, SelectedEntities, take

GEOMETRY_FEATURES = 19
PATH_POINTS, PATH_CHANNELS = 7, 16
COLOUR_FEATURES = 3 * (PATH_POINTS + 2) + 8


class PairProposals(NamedTuple):
    """The M pairs that become queries."""

    subject: Tensor  # (B, M, D)
    object: Tensor  # (B, M, D)
    pair: Tensor  # (B, M, D)
    boxes: Tensor  # (B, M, 8): the subject's, then the object's
    priors: dict[str, Tensor]  # head name -> logits (B, M, .)
    indices: Tensor  # (B, M, 2): the two entities
    mask: Tensor | None  # (B, M), false for padding
    thumbnail: Tensor | None  # for a decoder that looks at the layout again
    expected: Tensor | None = None  # (B, M, predicates): a pair prior's own logits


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
    inside = [points_in(box) for box in boxes.chunk(2, -1)]
    points = torch.cat([path, *inside], 2)
    colours = F.grid_sample(thumbnail, 2 * points - 1, align_corners=False).movedim(1, -1)
    along, first, second = colours.split([PATH_POINTS, 16, 16], 2)
    means = first.mean(2), second.mean(2)
    gaps = (along[:, :, 0] - along[:, :, -1]).abs(), (means[0] - means[1]).abs()
    sameness = [4 * (-2 * gap.sum(-1, keepdim=True)).exp() for gap in gaps]
    return torch.cat([along.flatten(2), *means, *gaps, *sameness], -1)


class PairLayout(nn.Module):
    """Embeds how two boxes lie, and what the picture shows from one centre to the other."""

    def __init__(self, d_model: int, colours: bool) -> None:
        super().__init__()
        self.colours = nn.Linear(COLOUR_FEATURES, d_model) if colours else None
        self.narrow = nn.Linear(d_model, PATH_CHANNELS)
        self.embed = nn.Linear(GEOMETRY_FEATURES + PATH_POINTS * PATH_CHANNELS, d_model)

    def forward(self, image: ImageFeatures, boxes: Tensor) -> Tensor:
        """(B, M, 8) -> (B, M, D)"""
        steps = torch.linspace(0, 1, PATH_POINTS, device=boxes.device)[:, None]
        start, end = boxes[:, :, None, :2], boxes[:, :, None, 4:6]
        path, tokens = start + (end - start) * steps, image.tokens
        seen = tokens.sample(self.narrow(tokens.levels(tokens.features)[0]), path)
        layout = self.embed(torch.cat([pair_geometry(boxes), seen.flatten(2)], -1))
        if self.colours is None or image.thumbnail is None:
            return layout
        return layout + self.colours(pair_colours(image.thumbnail, boxes, path))


class PairContext(nn.Module):
    """Tells each pair of the other pairs of its two entities: a hat has one wearer."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.weight = nn.Linear(d_model, 1)
        self.as_subject, self.as_object = (nn.Linear(2 * d_model, d_model) for _ in range(2))
        self.shares, self.own = nn.Linear(2, d_model), nn.Linear(d_model, d_model)

    def forward(self, pairs: Tensor, mask: Tensor) -> Tensor:
        """(B, N, N, D), of which `mask` (B, N, N) marks the real ones -> the same shape."""
        logits = self.weight(pairs)[..., 0].float().masked_fill(~mask, NEVER)
        totals = torch.logaddexp(logits.logsumexp(1), logits.logsumexp(2))
        shares = torch.stack([logits - totals[:, :, None], logits - totals[:, None]], -1).exp()
        outgoing = torch.einsum("bso,bsod->bsd", shares[..., 0], pairs)
        incoming = torch.einsum("bso,bsod->bod", shares[..., 1], pairs)
        entities = torch.cat([outgoing, incoming], -1)
        ends = self.as_subject(entities)[:, :, None] + self.as_object(entities)[:, None]
        return pairs + (ends + self.shares(shares) + self.own(pairs)).relu()


class PairProposer(nn.Module):
    """Scores how related each two entities are, and keeps the best pairs.

    With a `prior`, from names and boxes to predicate logits, it learns only to correct that.
    """

    log_frequencies: Tensor

    def __init__(
        self,
        d_model: int,
        log_frequencies: Tensor,
        colours: bool,
        context: bool,
        prior: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("log_frequencies", log_frequencies, persistent=False)
        self.as_subject, self.as_object = nn.Linear(d_model, d_model), nn.Linear(d_model, d_model)
        self.compared, self.contrast = nn.Linear(d_model, d_model), nn.Linear(d_model, d_model)
        self.layout = PairLayout(d_model, colours)
        self.combine = nn.Sequential(nn.ReLU(), nn.Linear(d_model, d_model), nn.ReLU())
        self.context = PairContext(d_model) if context else None
        self.relatedness = nn.Linear(d_model, 1)
        nn.init.constant_(self.relatedness.bias, -3.0)
        self.prior = prior
        for parameter in self.relatedness.parameters() if prior else ():
            nn.init.zeros_(parameter)

    def forward(
        self,
        image: ImageFeatures,
        selected: SelectedEntities,
        count: int,
        trust: Tensor | float = 1.0,
    ) -> tuple[PairProposals, Tensor]:
        """`count` proposals, and every pair's relatedness in logits (B, N * N).

        `trust` is the weight of the correction to a prior, in choosing the pairs.
        """
        entities, logits, boxes, scores, mask, names = selected
        both = torch.broadcast_tensors(boxes[:, :, None], boxes[:, None])
        pair_boxes = torch.cat(both, -1).flatten(1, 2)
        roles = self.as_subject(entities)[:, :, None] + self.as_object(entities)[:, None]
        compared = self.compared(entities)
        roles = roles + self.contrast((compared[:, :, None] - compared[:, None]).abs())
        pairs = self.combine(roles.flatten(1, 2) + self.layout(image, pair_boxes))

        itself = torch.eye(boxes.shape[1], device=boxes.device)
        if mask is not None:
            mask = mask[:, :, None] & mask[:, None] & (itself == 0)
            if self.context is not None:
                pairs = self.context(pairs.unflatten(1, itself.shape), mask).flatten(1, 2)
            mask = mask.flatten(1)
        related = self.relatedness(pairs)[..., 0].float()
        if mask is not None:
            related = related.masked_fill(~mask, NEVER)
        if self.prior is not None:
            assert mask is not None
            expected = self.prior(names, boxes).masked_fill(~mask[..., None], NEVER)
            # The prior has a loss of its own. If each made up for the other, both would run away.
            correction, fixed = related.detach(), expected.detach()
            related = trust * related + fixed.logsumexp(-1)
        rank = (scores[:, :, None] + scores[:, None] + itself * 10 * NEVER).flatten(1)
        chosen = (rank + F.logsigmoid(related)).topk(count).indices
        first, second = chosen // boxes.shape[1], chosen % boxes.shape[1]
        subjects, objects = take(boxes, first), take(boxes, second)
        # The predicates' scores say whether a pair is real, so its classes need not.
        classes = F.pad(logits[..., :-1], (0, 1), value=10 * NEVER)
        if self.prior is None:
            real = (1 - logits.softmax(-1)[..., -1]).clamp(min=1e-4).log()
            is_real = (real[:, :, None] + real[:, None]).flatten(1) / 2
            is_real = is_real + F.logsigmoid(related.detach())
            predicates = is_real.gather(1, chosen)[..., None] + self.log_frequencies
        else:
            predicates = take(fixed + correction[..., None], chosen)
        priors = {
            "subject_class": take(classes, first),
            "object_class": take(classes, second),
            "predicate_class": predicates,
            "subject_box": to_logits(subjects),
            "object_box": to_logits(objects),
            "region_box": to_logits(relation_region(subjects, objects)),
        }
        proposals = PairProposals(
            take(entities, first),
            take(entities, second),
            take(pairs, chosen),
            torch.cat([subjects, objects], -1),
            priors,
            torch.stack([first, second], -1),
            None if mask is None else mask.gather(1, chosen),
            image.thumbnail,
            None if self.prior is None else take(expected, chosen),
        )
        return proposals, related


class ProposalQueries(nn.Module):
    """Turns proposals into one query per role.

    A role starts from the "subject", the "object", the "pair", or the "layout": the boxes and
    this decoder's own tokens, with nothing of the entities' classes or embeddings.
    """

    prior_names = frozenset([*BOX_NAMES, "subject_class", "object_class"])

    def __init__(self, d_model: int, sources: list[str], colours: bool) -> None:
        super().__init__()
        self.sources = sources
        self.layout = PairLayout(d_model, colours) if "layout" in sources else None
        self.contents = nn.ModuleList(
            nn.Sequential(mlp(d_model, d_model, d_model), nn.LayerNorm(d_model)) for _ in sources
        )
        self.position = mlp(GEOMETRY_FEATURES, d_model, d_model * len(sources))

    def forward(self, tokens: Tokens, proposals: PairProposals) -> Queries:
        starts = {"subject": proposals.subject, "object": proposals.object, "pair": proposals.pair}
        if self.layout is not None:
            starts["layout"] = self.layout(
                ImageFeatures(tokens, proposals.thumbnail), proposals.boxes
            )
        subject, object_ = proposals.boxes.chunk(2, -1)
        own_box = {"subject": subject.repeat(1, 1, 2), "object": object_.repeat(1, 1, 2)}
        content = [
            layer(starts[source]) for layer, source in zip(self.contents, self.sources, strict=True)
        ]
        position = self.position(pair_geometry(proposals.boxes)).chunk(len(self.sources), -1)
        return Queries(
            torch.stack(content, 1),
            torch.stack(position, 1),
            torch.stack([own_box.get(source, proposals.boxes) for source in self.sources], 1),
            [proposals.priors] * len(self.sources),
            proposals.mask,
        )
