"""From a record to a model's input."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import transforms as T
from detectron2.structures import Boxes, BoxMode, Instances

from relation_det.data.dataset import Record
from relation_det.data.mirroring import NO_MIRROR_IMAGE, mirror_images
from relation_det.data.pictures import read_frame
from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError

Sample = dict[str, Any]
"""A record without its annotations, with `image` (3, H, W) in uint8. For training, also
`instances` (`gt_boxes`, `gt_classes`) and `relations` [(subject, predicate, object)], which count
positions in `instances`."""


class Resize(T.ResizeShortestEdge):
    """Detectron2's, except that no side shrinks to nothing."""

    def get_transform(self, image: np.ndarray) -> T.Transform:
        transform = super().get_transform(image)
        if not isinstance(transform, T.ResizeTransform):
            return transform
        size = max(transform.new_h, 1), max(transform.new_w, 1)
        if size == image.shape[:2]:
            return T.NoOpTransform()
        return T.ResizeTransform(transform.h, transform.w, *size, self.interp)


class Crop(T.RandomCrop):
    """Detectron2's, except that it always keeps a pixel."""

    def get_crop_size(self, image_size: tuple[int, int]) -> tuple[int, int]:
        height, width = super().get_crop_size(image_size)
        return max(height, 1), max(width, 1)


def training_augmentations(cfg: CfgNode) -> list[T.Augmentation]:
    """DETR's recipe, without the flip, which depends on a picture's labels."""
    inputs, train = cfg.INPUT, cfg.MODEL.RELATION.TRAIN
    steps = []
    if inputs.CROP.ENABLED:
        resize = Resize(train.SIZES_BEFORE_CROP, sample_style="choice")
        crop = Crop(inputs.CROP.TYPE, [int(n) if n > 1 else n for n in inputs.CROP.SIZE])
        steps.append(T.RandomApply(T.AugmentationList([resize, crop]), prob=0.5))
    steps.append(
        Resize(inputs.MIN_SIZE_TRAIN, inputs.MAX_SIZE_TRAIN, inputs.MIN_SIZE_TRAIN_SAMPLING)
    )
    if jitter := train.COLOR_JITTER:
        kinds = (T.RandomBrightness, T.RandomContrast, T.RandomSaturation)
        steps += [kind(1 - jitter, 1 + jitter) for kind in kinds]
    return steps


def _as_tensor(rgb: np.ndarray, channel_order: str) -> torch.Tensor:
    pixels = rgb[:, :, ::-1] if channel_order == "BGR" else rgb
    return torch.from_numpy(np.array(pixels, order="C")).permute(2, 0, 1)


def prepare_picture(cfg: CfgNode, rgb: np.ndarray) -> Sample:
    """The model's input for an (H, W, 3) uint8 picture. Boxes come back in this picture's size."""
    resize = Resize(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST).get_transform(rgb)
    image = _as_tensor(resize.apply_image(rgb), cfg.INPUT.FORMAT)
    return {"image": image, "height": rgb.shape[0], "width": rgb.shape[1]}


def without_labels(record: Record) -> Sample:
    return {key: value for key, value in record.items() if key not in ("annotations", "relations")}


def prepare_record(cfg: CfgNode, record: Record) -> Sample:
    """The model's input for scoring a record."""
    return without_labels(record) | prepare_picture(cfg, read_frame(record))


class Augmented(NamedTuple):
    inputs: Sample  # what the network sees
    corners: np.ndarray  # (N, 4): x1, y1, x2, y2, not yet clipped
    size: tuple[int, int]  # the height and width that they refer to


class RelationMapper:
    """Augments a record for training, and keeps its relations true.

    A relation goes when a crop takes one of its boxes. A flip swaps classes such as "on the left
    of" and "on the right of", and is left out where a class has no such twin.

    Detectron2's augmentations draw from NumPy's global generator. Seed it alike for each frame of
    a clip, and they are augmented alike.
    """

    @configurable
    def __init__(
        self,
        *,
        augmentations: list[T.Augmentation],
        flip: bool,
        mirrored_things: Sequence[int],
        mirrored_predicates: Sequence[int],
        channel_order: str = "RGB",
    ) -> None:
        self.augmentations = T.AugmentationList(augmentations)
        self.flip = flip
        self.mirrored_things, self.mirrored_predicates = mirrored_things, mirrored_predicates
        self.channel_order = channel_order

    @classmethod
    def from_config(
        cls, cfg: CfgNode, vocabulary: Vocabulary, one_sided: Sequence[int] = ()
    ) -> dict[str, Any]:
        """`one_sided` is what `one_sided_predicates` finds in the training data."""
        twins = cfg.MODEL.RELATION.TRAIN.MIRRORED_NAMES
        known = [*vocabulary.thing_classes, *vocabulary.predicate_classes]
        for pair in twins:
            if not isinstance(pair, list | tuple) or sum(name in known for name in pair) != 2:
                raise InputError(
                    f"MODEL.RELATION.TRAIN.MIRRORED_NAMES: {pair!r} is not a pair of classes."
                )
        return {
            "augmentations": training_augmentations(cfg),
            "flip": cfg.INPUT.RANDOM_FLIP == "horizontal",
            "mirrored_things": mirror_images(vocabulary.thing_classes, twins),
            "mirrored_predicates": mirror_images(vocabulary.predicate_classes, twins, one_sided),
            "channel_order": cfg.INPUT.FORMAT,
        }

    def can_flip(self, records: Iterable[Record]) -> bool:
        return self.flip and not any(
            NO_MIRROR_IMAGE
            in (self.mirrored_things[box["category_id"]] for box in one["annotations"])
            or NO_MIRROR_IMAGE in (self.mirrored_predicates[p] for _, p, _ in one["relations"])
            for one in records
        )

    def augment(self, record: Record, corners: np.ndarray, flip: bool) -> Augmented:
        inputs = T.AugInput(read_frame(record), boxes=corners)
        self.augmentations(inputs)
        if flip:
            inputs.transform(T.HFlipTransform(inputs.image.shape[1]))
        image = _as_tensor(inputs.image, self.channel_order)
        return Augmented({"image": image}, inputs.boxes, inputs.image.shape[:2])

    def __call__(self, record: Record, may_flip: bool = True) -> Sample:
        """`may_flip` is false for a frame whose clip has another that cannot be flipped."""
        annotations, relations = record["annotations"], record["relations"]
        classes = [box["category_id"] for box in annotations]
        boxes = [
            BoxMode.convert(box["bbox"], box["bbox_mode"], BoxMode.XYXY_ABS) for box in annotations
        ]
        flip = np.random.rand() < 0.5 and may_flip and self.can_flip([record])
        if flip:
            classes = [self.mirrored_things[thing] for thing in classes]
            relations = [(s, self.mirrored_predicates[p], o) for s, p, o in relations]
        corners = np.array(boxes, np.float32).reshape(-1, 4)
        inputs, corners, (height, width) = self.augment(record, corners, flip)

        corners = corners.clip(0, [width, height, width, height])
        kept = (corners[:, 2:] - corners[:, :2] > 1e-3).all(1)
        position = (kept.cumsum() - 1).tolist()
        return without_labels(record) | {
            **inputs,
            "instances": Instances(
                (height, width),
                gt_boxes=Boxes(torch.from_numpy(corners[kept])),
                gt_classes=torch.from_numpy(np.array(classes, np.int64)[kept]),
            ),
            "relations": [
                (position[s], p, position[o]) for s, p, o in relations if kept[s] and kept[o]
            ],
        }
