"""Entities from boxes that are given, each with a text embedding of its class name."""

import torch
import torch.nn.functional as F
from torch import nn

from relation_det.modeling.boxes import points_in
from relation_det.modeling.layers.heads import NAME_SIZE, NamedClassifier, Outputs
from relation_det.modeling.layers.tokens import ImageFeatures
from relation_det.modeling.layers.transformer import (
    QueryAttention,
    TransformerConfig,
    feedforward,
    mlp,
)
from relation_det.modeling.networks.entities import NEVER, GivenBoxes, SelectedEntities

# As a share of a name's own size. Without it, the network learns its training pictures by heart.
NAME_NOISE = 0.1
# A few hundred photos are learnt by heart at once, unless their pixels come in this faintly.
PIXEL_GAIN = 0.15


class NamedEntities(nn.Module):
    """Embeds each box's name, place and look, and lets the boxes attend to each other.

    A classifier on the look names the boxes that come without one. Its logits are the output
    `entity_class`.
    """

    needs_boxes = True

    def __init__(self, config: TransformerConfig, things: int, layers: int) -> None:
        super().__init__()
        d_model = config.d_model
        self.name, self.place = mlp(NAME_SIZE, d_model, d_model), mlp(6, d_model, d_model)
        self.look = nn.Linear(d_model, d_model, bias=False)
        nn.init.zeros_(self.look.weight)
        self.norm = nn.LayerNorm(d_model)
        self.attentions = nn.ModuleList(QueryAttention(config) for _ in range(layers))
        self.feedforwards = nn.ModuleList(feedforward(config) for _ in range(layers))
        self.appearance = nn.Sequential(mlp(3 * d_model, d_model, d_model), nn.LayerNorm(d_model))
        self.entity_class = NamedClassifier(d_model, things)

    @staticmethod
    def for_pairs(image: ImageFeatures) -> ImageFeatures:
        tokens = image.tokens._replace(features=image.tokens.features * PIXEL_GAIN)
        thumbnail = None if image.thumbnail is None else image.thumbnail * PIXEL_GAIN
        return ImageFeatures(tokens, thumbnail)

    def forward(self, image: ImageFeatures, given: GivenBoxes) -> tuple[SelectedEntities, Outputs]:
        tokens, boxes = image.tokens, given.boxes
        seen = tokens.sample(tokens.levels(tokens.features)[0], points_in(boxes))
        look, middle = seen.mean(2), seen[:, :, [5, 6, 9, 10]].mean(2)
        place = self.place(torch.cat([boxes * 4 - 2, (boxes[..., 2:] + 0.01).log() + 1.5], -1))
        logits = self.entity_class(self.appearance(torch.cat([look, middle, place], -1))).float()

        guessed = self.entity_class.names[logits.argmax(-1)]
        plain = torch.where(given.names.any(-1, keepdim=True), given.names, guessed)
        names = plain * NAME_SIZE**0.5
        if self.training:
            names = names + NAME_NOISE * torch.randn_like(names)
        content = self.norm(self.name(names) + place + self.look(look * PIXEL_GAIN))
        for attention, network in zip(self.attentions, self.feedforwards, strict=True):
            content = attention(content, place, given.mask)
            content = network(content, content)
        known = given.with_known_classes(F.pad(logits.detach(), (0, 1), value=NEVER))
        entities = SelectedEntities(
            content, known, boxes, torch.zeros_like(boxes[..., 0]), given.mask, plain
        )
        return entities, {"entity_class": logits}
