"""DDS's temporal decoder."""

import torch
from torch import Tensor, nn

from relation_det.modeling.layers.attention import Attention
from relation_det.modeling.layers.transformer import Residual, TransformerConfig, feedforward, mlp

# Boxes are fractions of the picture, and move a few hundredths from frame to frame.
MOTION_SCALE = 20.0
MOTION_FEATURES = 13


class _AttentionToPast(Attention):
    def forward(self, query: Tensor, past: Tensor, bias: Tensor | None) -> Tensor:
        return self.attend(query, past, past, None if bias is None else bias[:, None])


class _Motion(nn.Module):
    """Finds each pair of boxes in the frame before, and embeds how it has moved since."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(40.0).log())
        self.embed = nn.Sequential(mlp(MOTION_FEATURES, d_model, d_model), nn.LayerNorm(d_model))

    def forward(self, boxes: Tensor, past_boxes: Tensor) -> tuple[Tensor, Tensor]:
        """From pairs (B, M, 8): the embedding (B, M, D) and an attention bias (B, M, M)."""
        distance = (boxes[:, :, None] - past_boxes[:, None]).abs().sum(-1)
        bias = -distance * self.log_sharpness.exp()
        before = bias.softmax(-1) @ past_boxes
        change = self._describe(boxes) - self._describe(before)
        speeds = change[..., :8].unflatten(-1, (2, 4))[..., :2].norm(dim=-1)
        # Bounded, since a pair that is new in this frame seems to have leapt.
        return self.embed(3 * (torch.cat([change, speeds], -1) * MOTION_SCALE).tanh()), bias

    @staticmethod
    def _describe(boxes: Tensor) -> Tensor:
        apart = boxes[..., 4:6] - boxes[..., :2]
        return torch.cat([boxes, apart, apart.norm(dim=-1, keepdim=True)], -1)


class TemporalDecoder(nn.Module):
    """Queries attend to the embeddings of the frame before (DDS, section 3.5).

    Seeded queries come in a new order in every frame. With `follow_boxes`, they find their past
    by their boxes.
    """

    def __init__(self, config: TransformerConfig, layers: int, follow_boxes: bool = False) -> None:
        super().__init__()
        self.motion = _Motion(config.d_model) if follow_boxes else None
        self.attentions = nn.ModuleList(
            Residual(_AttentionToPast(config.d_model, config.heads), config) for _ in range(layers)
        )
        self.feedforwards = nn.ModuleList(feedforward(config) for _ in range(layers))

    def forward(
        self,
        content: Tensor,
        position: Tensor,
        past: Tensor,
        has_past: Tensor,
        boxes: Tensor | None = None,
        past_boxes: Tensor | None = None,
    ) -> Tensor:
        """
        Args:
            content, position, past: (B, M, D).
            has_past: (B, M, 1). Where false, in a video's first frame, `content` is returned.
            boxes, past_boxes: (B, M, 8), subject then object, with `follow_boxes`.
        """
        updated, bias = content, None
        if self.motion is not None:
            with torch.autocast(content.device.type, enabled=False):
                motion, bias = self.motion(boxes, past_boxes)
            updated = content + motion
        for attention, network in zip(self.attentions, self.feedforwards, strict=True):
            updated = attention(updated, updated + position, past, bias)
            updated = network(updated, updated)
        return torch.where(has_past, updated, content)
