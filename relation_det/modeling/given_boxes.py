"""A batch's given boxes as tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from relation_det.data.box_inputs import box_inputs
from relation_det.data.mapper import Sample
from relation_det.modeling.boxes import from_corners
from relation_det.modeling.name_embedder import NameEmbedder
from relation_det.modeling.networks.entities import GivenBoxes


def batch_of_boxes(
    batch: Sequence[Sample], known: Sequence[str], embed: NameEmbedder | None, device: torch.device
) -> GivenBoxes:
    """From each sample's `detections`, or else its labels. `known` are the model's classes."""
    if isinstance(traced := batch[0].get("detections"), GivenBoxes):  # the inputs of an ONNX graph
        return traced
    rows = [_of_sample(sample, known, embed) for sample in batch]
    corners, classes, names = (pad_sequence(list(one), True) for one in zip(*rows, strict=True))
    mask = torch.arange(corners.shape[1]) < torch.tensor([len(row[0]) for row in rows])[:, None]
    given = GivenBoxes(from_corners(corners), classes, names, mask).padded_to(2)
    return GivenBoxes(*(field.to(device, non_blocking=True) for field in given))


def _of_sample(
    sample: Sample, known: Sequence[str], embed: NameEmbedder | None
) -> tuple[Tensor, ...]:
    """The fields of `BoxInputs`."""
    if (detections := sample.get("detections")) is not None:
        size = sample["height"], sample["width"]
        inputs = box_inputs(detections, size, known, embed.embeddings if embed else None)
        return tuple(map(torch.from_numpy, inputs))
    instances = sample["instances"]
    corners, classes = instances.gt_boxes.tensor, instances.gt_classes
    corners = (corners / torch.tensor(instances.image_size[::-1] * 2)).float().clamp(0, 1)
    names = embed([known[at] for at in classes.tolist()]) if embed else corners[:, :0]
    return corners, classes, names
