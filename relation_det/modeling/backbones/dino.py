"""DINOv2-small (Oquab et al., 2023), for inference."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling.layers.attention import Attention

WIDTH, HEADS, LAYERS, PATCH, TRAINED_GRID = 384, 6, 12, 14, 37


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.attention = Attention(WIDTH, HEADS)
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        tokens = tokens + self.scale1 * self.attention.attend(normed, normed, normed, None)
        return tokens + self.scale2 * self.fc2(F.gelu(self.fc1(self.norm2(tokens))))


class Dino(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + TRAINED_GRID**2, WIDTH))
        self.blocks = nn.Sequential(*(_Block() for _ in range(LAYERS)))
        self.layernorm = nn.LayerNorm(WIDTH, 1e-6)

    def forward(self, pixels: Tensor) -> Tensor:
        """Normalised RGB (1, 3, 14 h, 14 w) -> (1, 384, h, w)"""
        patches = self.patches(pixels)
        grid = patches.shape[-2:]
        position = self.position_embeddings[:, 1:].mT.unflatten(-1, (TRAINED_GRID, TRAINED_GRID))
        patches = patches + F.interpolate(position, grid, mode="bicubic")
        first = self.cls_token + self.position_embeddings[:, :1]
        tokens = self.blocks(torch.cat([first, patches.flatten(2).mT], 1))
        return self.layernorm(tokens[:, 1:]).mT.unflatten(-1, grid)
