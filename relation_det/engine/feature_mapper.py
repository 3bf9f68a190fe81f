"""Samples that carry a frozen backbone's cached output instead of a picture."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from torch import Tensor

from relation_det.config.checks import has_cascade
from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.mapper import Augmented, RelationMapper, Sample
from relation_det.engine.feature_cache import FeatureCache
from relation_det.modeling.backbones.frozen import STRIDE
from relation_det.modeling.boxes import from_corners, to_corners
from relation_det.modeling.layers.tokens import FrozenOutput
from relation_det.modeling.networks.entities import NEVER


class FeatureMapper(RelationMapper):
    """Crops, zooms and flips the feature map, which costs far less than computing it again."""

    def __init__(
        self, cfg: CfgNode, cache: FeatureCache, datasets: Sequence[RelationDataset]
    ) -> None:
        super().__init__(cfg, datasets=datasets)
        self.cache = cache
        self.keys, self.crops = cfg.MODEL.RELATION.TRUNK, cfg.INPUT.CROP.ENABLED
        # The cascade takes batches of one size, so every crop is stretched to a square.
        side = -(-cfg.INPUT.MIN_SIZE_TEST // STRIDE)
        self.square = (side, side) if side and has_cascade(cfg) else None
        given = cfg.MODEL.RELATION.GIVEN_BOXES
        self.photo_dropout = given.PHOTO_DROPOUT if given.ENABLED else 0

    def __call__(self, record: Record, may_flip: bool = True) -> Sample:
        if self.photo_dropout and np.random.rand() < self.photo_dropout:
            record = record | {"has_photo": False}
        return super().__call__(record, may_flip)

    def augment(self, record: Record, corners: np.ndarray, flip: bool) -> Augmented:
        features, detr, thumbnail, fine = self.cache(record)
        grid = np.array(features.shape[:0:-1])  # columns, rows
        start, size = self._random_crop(grid)
        scaled = np.ceil(grid * np.random.uniform(self.keys.LEAST_SCALE, 1))
        columns, rows = self.square or scaled.astype(int).tolist()

        def resampled(values: Tensor) -> Tensor:
            per_cell = values.shape[2] // grid[0]
            (left, top), (right, bottom) = start * per_cell, (start + size) * per_cell
            part = values[None, :, top:bottom, left:right].float()
            part = F.interpolate(part, (rows * per_cell, columns * per_cell), mode="bilinear")[0]
            return part.flip(2) if flip else part

        def moved(fractions: np.ndarray) -> np.ndarray:
            """Corners (N, 4), from fractions of the picture to fractions of the result."""
            x1, y1, x2, y2 = ((fractions.reshape(-1, 2) * grid - start) / size).reshape(-1, 4).T
            return np.stack([1 - x2, y1, 1 - x1, y2] if flip else [x1, y1, x2, y2], 1).astype("f4")

        features = self._with_dropout(resampled(features))
        thumbnail = None if thumbnail is None else resampled(thumbnail)
        fine = None if fine is None else self._with_dropout(resampled(fine))
        if detr is not None:
            boxes = from_corners(
                torch.from_numpy(moved(to_corners(detr.boxes).numpy())).clamp(0, 1)
            )
            nothing = F.pad(torch.full_like(detr.logits[0, :-1], NEVER), (0, 1))
            is_left = (boxes[:, 2:] > 0).all(1, keepdim=True)
            detr = detr._replace(boxes=boxes, logits=torch.where(is_left, detr.logits, nothing))
        width, height = columns * STRIDE, rows * STRIDE
        corners = moved(corners / ([record["width"], record["height"]] * 2)) * ([width, height] * 2)
        return Augmented(
            {"frozen": FrozenOutput(features, detr, thumbnail, fine)}, corners, (height, width)
        )

    def _with_dropout(self, values: Tensor) -> Tensor:
        kept = np.random.rand(len(values), 1, 1) >= self.keys.CHANNEL_DROPOUT
        return values.mul_(torch.from_numpy(kept) / (1 - self.keys.CHANNEL_DROPOUT))

    def _random_crop(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its first cell and its size, as (x, y)."""
        side = np.random.uniform(self.keys.LEAST_CROP, 1) * np.random.uniform(0.9, 1.1, 2)
        crops = self.crops and self.keys.LEAST_CROP < 1
        size = (grid * side).round().clip(1, grid).astype(int) if crops else grid
        return np.random.randint(grid - size + 1), size
