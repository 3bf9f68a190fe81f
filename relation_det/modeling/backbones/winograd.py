"""A 3 x 3 convolution with a quarter of the multiplications (Lavin and Gray, 2016).

Each tile of 4 x 4 outputs is 36 products of a transformed 6 x 6 patch and a transformed filter.
The transforms magnify rounding about tenfold, which float32 can afford and bfloat16 cannot.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.modeling.backbones.patches import cut_patches

TILE, PATCH = 4, 6


def _on_both_axes(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64, device="cpu")
    return torch.kron(matrix, matrix).float()


# The paper's B^T, G and A^T for F(4, 3).
_OF_PATCH = _on_both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OF_FILTER = _on_both_axes(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
_OF_PRODUCTS = _on_both_axes(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def pays_off(features: Tensor, learning: bool) -> bool:
    """Few channels do not repay the patches' transforms, nor few cells that of the filters."""
    batch, channels, height, width = features.shape
    return channels >= 128 and batch * height * width >= (1.5 * channels if learning else 200)


def transform_filters(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) -> (36, inputs, outputs)"""
    taps = weight.permute(2, 3, 1, 0)
    return (_OF_FILTER @ taps.reshape(9, -1)).view(PATCH**2, *taps.shape[2:])


def convolve(features: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    """(B, inputs, H, W) -> (B, outputs, H, W), with a padding of 1. Channels lie last in memory."""
    batch, channels, height, width = features.shape
    padding = (0, 0, 1, 1 + -width % TILE, 1, 1 + -height % TILE)
    padded = F.pad(features.permute(0, 2, 3, 1), padding)
    patches = cut_patches(padded, PATCH, TILE, (3, 4, 0, 1, 2))
    rows, columns = patches.shape[3:5]
    transformed = (_OF_PATCH @ patches.view(PATCH**2, -1)).view(PATCH**2, -1, channels)
    tiles = _OF_PRODUCTS @ torch.bmm(transformed, filters).flatten(1)
    tiles = tiles.view(TILE, TILE, batch, rows, columns, -1).permute(2, 3, 0, 4, 1, 5)
    cells = tiles.reshape(batch, rows * TILE, columns * TILE, -1)[:, :height, :width]
    return (cells + bias).permute(0, 3, 1, 2)
