"""From a record to a model's input."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import transforms as T
from detectron2.structures import Boxes, BoxMode, Instances

from relation_det.config.checks import paper_of
from relation_det.data.catalog import load_dataset, register_files
from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.earlier_frames import EarlierFrames
from relation_det.data.mirroring import Mirror, find_mirror
from relation_det.data.pictures import read_frame
from relation_det.data.preprocessing import Preprocessing
from relation_det.structures import Detections
from relation_det.utils.errors import InputError

Sample = dict[str, Any]
"""A record without its annotations, with `image` (3, H, W) in uint8. For training, also
`instances` (`gt_boxes`, `gt_classes`) and `relations` [(subject, predicate, object)], which count
positions in `instances`; and `mapped_boxes`, the number of instances that they were made for."""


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
    image = torch.from_numpy(Preprocessing.of_config(cfg)(rgb)).permute(2, 0, 1)
    return {"image": image, "height": rgb.shape[0], "width": rgb.shape[1]}


def without_labels(record: Record) -> Sample:
    return {key: value for key, value in record.items() if key not in ("annotations", "relations")}


def prepare_record(cfg: CfgNode, record: Record) -> Sample:
    """The model's input for scoring a record."""
    return without_labels(record) | prepare_picture(cfg, read_frame(record))


def given_boxes(record: Record, names: Sequence[str] | None) -> Sample:
    """The record's own boxes as `detections`, if there are `names` for them."""
    if names is None:
        return {}
    boxes = [
        box | {"bbox": BoxMode.convert(box["bbox"], box["bbox_mode"], BoxMode.XYXY_ABS)}
        for box in record["annotations"]
    ]
    return {"detections": Detections.of_annotations(boxes, names, record["file_name"])}


class Augmented(NamedTuple):
    inputs: Sample  # what the network sees
    corners: np.ndarray  # (N, 4): x1, y1, x2, y2, not yet clipped
    size: tuple[int, int]  # the height and width that they refer to


class RelationMapper:
    """Takes the place of Detectron2's `DatasetMapper`, and keeps a record's relations true.

    A relation goes when a crop takes one of its boxes. A flip swaps classes such as "on the left
    of" and "on the right of", and is left out where a class has no such twin.

    Detectron2's augmentations draw from NumPy's global generator. Seed it alike for each frame of
    a clip, and they are augmented alike.
    """

    @configurable
    def __init__(
        self,
        is_train: bool = True,
        *,
        augmentations: Sequence[T.Augmentation],
        image_format: str = "RGB",
        mirror: Mirror | None = None,
        earlier_frames: EarlierFrames | None = None,
        box_names: Sequence[str] | None = None,
    ) -> None:
        """
        Args:
            augmentations: any but flips.
            mirror: from `find_mirror`, to flip half the pictures.
            earlier_frames: to give each frame those before it, as `earlier_frames`.
            box_names: the dataset's classes, to give a test sample its boxes as `detections`.
        """
        self.is_train, self.augmentations = is_train, T.AugmentationList(list(augmentations))
        self.image_format, self.mirror = image_format, mirror
        self.earlier_frames, self.box_names = earlier_frames, box_names

    @classmethod
    def from_config(
        cls,
        cfg: CfgNode,
        is_train: bool = True,
        dataset_name: str | None = None,
        datasets: Sequence[RelationDataset] | None = None,
    ) -> dict[str, Any]:
        """`dataset_name` is the test set. `datasets` replace DATASETS.TRAIN, for a loader that
        keeps a video's frames in order."""
        arguments = {"is_train": is_train, "image_format": cfg.INPUT.FORMAT}
        if datasets is None:
            register_files([*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST])
        if not is_train:
            resize = Resize(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)
            return arguments | {
                "augmentations": [resize],
                "box_names": _box_names(cfg, dataset_name),
            }
        if datasets is None:
            datasets = [load_dataset(name) for name in cfg.DATASETS.TRAIN]
            if paper_of(cfg.MODEL.META_ARCHITECTURE) == "DDS" and cfg.MODEL.DDS.TEMPORAL_LAYERS:
                arguments["earlier_frames"] = EarlierFrames(datasets)
        if cfg.INPUT.RANDOM_FLIP == "horizontal":
            arguments["mirror"] = find_mirror(datasets, cfg.MODEL.RELATION.TRAIN.MIRRORED_NAMES)
        return arguments | {"augmentations": training_augmentations(cfg)}

    def can_flip(self, records: Iterable[Record]) -> bool:
        return self.mirror is not None and all(map(self.mirror.suits, records))

    def augment(self, record: Record, corners: np.ndarray, flip: bool) -> Augmented:
        inputs = T.AugInput(read_frame(record), boxes=corners)
        applied = self.augmentations(inputs).transforms
        if any(isinstance(one, T.HFlipTransform | T.VFlipTransform) for one in applied):
            raise InputError(
                'a flip among the augmentations would make "left of" or "above" untrue. Take it '
                "out: INPUT.RANDOM_FLIP, or the mapper's `mirror`, flips the labels too."
            )
        if flip:
            inputs.transform(T.HFlipTransform(inputs.image.shape[1]))
        image = _as_tensor(inputs.image, self.image_format)
        return Augmented({"image": image}, inputs.boxes, inputs.image.shape[:2])

    def __call__(self, record: Record, may_flip: bool = True) -> Sample:
        """`may_flip` is false for a frame whose clip has another that cannot be flipped."""
        if not self.is_train:
            image = self.augment(record, np.zeros((0, 4)), flip=False).inputs
            return without_labels(record) | image | given_boxes(record, self.box_names)
        if self.earlier_frames is None:
            return self._labelled(record, may_flip)
        clip, samples = [*self.earlier_frames(record), record], []
        may_flip, random_state = may_flip and self.can_flip(clip), np.random.get_state()
        for frame in clip:
            np.random.set_state(random_state)
            samples.append(self._labelled(frame, may_flip))
        return samples[-1] | {"earlier_frames": samples[:-1]}

    def _labelled(self, record: Record, may_flip: bool) -> Sample:
        annotations, relations = record["annotations"], record["relations"]
        classes = [box["category_id"] for box in annotations]
        boxes = [
            BoxMode.convert(box["bbox"], box["bbox_mode"], BoxMode.XYXY_ABS) for box in annotations
        ]
        flip = np.random.rand() < 0.5 and may_flip and self.can_flip([record])
        if flip and self.mirror:
            classes = [self.mirror.things[thing] for thing in classes]
            relations = [(s, self.mirror.predicates[p], o) for s, p, o in relations]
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
            "mapped_boxes": int(kept.sum()),
        }


def _box_names(cfg: CfgNode, dataset_name: str | None) -> list[str] | None:
    if not cfg.MODEL.RELATION.GIVEN_BOXES.ENABLED:
        return None
    if dataset_name is None and len(cfg.DATASETS.TEST) != 1:
        raise InputError("given boxes need their dataset: RelationMapper(cfg, False, name).")
    return load_dataset(dataset_name or cfg.DATASETS.TEST[0]).thing_classes


def require_mapped(sample: Sample) -> None:
    """Detectron2's mapper drops boxes and flips pictures, and passes `relations` on unchanged."""
    if "file_name" in sample and sample.get("mapped_boxes") != len(sample.get("instances", ())):
        raise InputError(
            f"{sample['file_name']}: its relations have not followed its boxes through crops and "
            "flips. Use build_detection_train_loader(cfg, mapper=RelationMapper(cfg, True))."
        )
