"""A batch's given boxes as tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from relation_det.data.mapper import Sample
from relation_det.modeling.boxes import from_corners
from relation_det.modeling.name_embedder import NameEmbedder
from relation_det.modeling.networks.entities import GivenBoxes
from relation_det.structures import UNNAMED, Detections
from relation_det.weights.class_names import rows_by_name


def batch_of_boxes(
    batch: Sequence[Sample], known: Sequence[str], embed: NameEmbedder | None, device: torch.device
) -> GivenBoxes:
    """From each sample's `detections`, or else its labels. `known` are the model's classes."""
    rows = [_of_sample(sample, known, embed) for sample in batch]
    boxes, classes, names = (pad_sequence(list(field), True) for field in zip(*rows, strict=True))
    mask = torch.arange(boxes.shape[1]) < torch.tensor([len(row[0]) for row in rows])[:, None]
    given = GivenBoxes(boxes, classes, names, mask).padded_to(2)
    return GivenBoxes(*(field.to(device, non_blocking=True) for field in given))


def _of_sample(
    sample: Sample, known: Sequence[str], embed: NameEmbedder | None
) -> tuple[Tensor, Tensor, Tensor]:
    detections: Detections | None = sample.get("detections")
    if detections is None:
        instances = sample["instances"]
        corners, classes, size = (
            instances.gt_boxes.tensor,
            instances.gt_classes,
            instances.image_size,
        )
        names: list = [known[at] for at in classes.tolist()]
    else:
        corners, size = torch.tensor(detections.boxes), (sample["height"], sample["width"])
        names = detections.names
        rows = iter(rows_by_name([name for name in names if name is not None], known))
        found = [None if name is None else next(rows) for name in names]
        classes = torch.tensor([UNNAMED if row is None else row for row in found], dtype=torch.long)
    boxes = from_corners((corners / torch.tensor(size[::-1] * 2)).float().clamp(0, 1))
    if embed is None:
        return boxes, classes, boxes[:, :0]
    is_named = torch.tensor([name is not None for name in names], dtype=torch.bool)
    named = embed([name for name in names if name is not None])
    embeddings = named.new_zeros(len(names), named.shape[1])
    embeddings[is_named] = named
    return boxes, classes, embeddings
