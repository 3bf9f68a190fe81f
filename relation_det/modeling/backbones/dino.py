"""DINOv2-small (Oquab et al., 2023), for inference."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.layers.attention import Attention
from relation_det.modeling.layers.fixed_weights import product_type
from relation_det.modeling.layers.linear import Linear

WIDTH, HEADS, LAYERS, PATCH, TRAINED_GRID = 384, 6, 12, 14, 37


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.attention = Attention(WIDTH, HEADS)
        self.fc1, self.fc2 = Linear(WIDTH, 4 * WIDTH, "gelu"), Linear(4 * WIDTH, WIDTH)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens).to(product_type(tokens))  # once, for all three projections
        tokens = tokens.addcmul(self.scale1, self.attention.attend(normed, normed, normed, None))
        return tokens.addcmul(self.scale2, self.fc2(self.fc1(self.norm2(tokens))))


class Dino(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + TRAINED_GRID**2, WIDTH))
        self.blocks = nn.Sequential(*(_Block() for _ in range(LAYERS)))
        self.layernorm = nn.LayerNorm(WIDTH, 1e-6)

    def forward(self, pixels: Tensor) -> Tensor:
        """Normalised RGB (B, 3, 14 h, 14 w) -> (B, 384, h, w)"""
        patches = self.patches(pixels)
        grid = patches.shape[-2:]
        patches = patches + self._positions(*grid)
        first = (self.cls_token + self.position_embeddings[:, :1]).expand(pixels.shape[0], -1, -1)
        tokens = self.blocks(torch.cat([first, patches.flatten(2).mT], 1))
        return self.layernorm(tokens[:, 1:]).mT.unflatten(-1, grid)

    def _positions(self, height: int, width: int) -> Tensor:
        """(384, h, w). Bicubic resizing along each axis in turn, as two matrix products."""
        trained = self.position_embeddings[0, 1:].view(TRAINED_GRID, -1)
        each = torch.eye(TRAINED_GRID, device=trained.device)[None, None]
        with torch.autocast(trained.device.type, enabled=False):
            down, across = (
                F.interpolate(each, (cells, TRAINED_GRID), mode="bicubic")[0, 0]
                for cells in (height, width)
            )
            return (across @ (down @ trained).unflatten(1, (TRAINED_GRID, -1))).permute(2, 0, 1)
