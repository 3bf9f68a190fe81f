"""Samples that carry a frozen trunk's cached output instead of a picture."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from detectron2.config import CfgNode

from relation_det.data.dataset import Record
from relation_det.data.mapper import Augmented, RelationMapper, Sample, without_labels
from relation_det.engine.feature_cache import FeatureCache
from relation_det.modeling.backbones.trunk import STRIDE, TrunkOutput
from relation_det.modeling.boxes import from_corners, to_corners


def cached_sample(cache: FeatureCache, record: Record) -> Sample:
    """The model's input for scoring a record."""
    return without_labels(record) | {"trunk": cache(record)}


class FeatureMapper(RelationMapper):
    """Crops, zooms and flips the feature map, which costs far less than computing it again."""

    def __init__(self, cfg: CfgNode, cache: FeatureCache, **labels: Any) -> None:
        super().__init__(cfg, **labels)
        self.cache = cache
        self.keys = cfg.MODEL.RELATION.TRUNK

    def augment(self, record: Record, corners: np.ndarray, flip: bool) -> Augmented:
        output = self.cache(record)
        grid = np.array(output.features.shape[:0:-1])
        side = np.random.uniform(self.keys.LEAST_CROP, 1) * np.random.uniform(0.9, 1.1, 2)
        size = (grid * side).round().clip(1, grid).astype(int) if self.keys.LEAST_CROP < 1 else grid
        start = np.random.randint(grid - size + 1)
        (left, top), (right, bottom) = start, start + size
        features: Any = output.features[None, :, top:bottom, left:right].float()
        width, height = (
            np.ceil(grid * np.random.uniform(self.keys.LEAST_SCALE, 1)).astype(int).tolist()
        )
        features = F.interpolate(features, (height, width), mode="bilinear")[0]
        kept = np.random.rand(len(features), 1, 1) >= self.keys.CHANNEL_DROPOUT
        features *= torch.from_numpy(kept) / (1 - self.keys.CHANNEL_DROPOUT)

        def moved(fractions: np.ndarray) -> np.ndarray:
            x1, y1, x2, y2 = (
                (fractions * np.tile(grid, 2) - np.tile(start, 2)) / np.tile(size, 2)
            ).T
            return np.stack([1 - x2, y1, 1 - x1, y2] if flip else [x1, y1, x2, y2], 1).astype("f4")

        boxes = from_corners(torch.from_numpy(moved(to_corners(output.boxes).numpy())).clamp(0, 1))
        trunk = TrunkOutput(features.flip(2) if flip else features, boxes, *output[2:])
        width, height = width * STRIDE, height * STRIDE
        corners = moved(corners / np.tile([record["width"], record["height"]], 2))
        return Augmented(
            {"trunk": trunk}, corners * [width, height, width, height], (height, width)
        )
