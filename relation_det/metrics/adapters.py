"""Other projects' outputs as our rows. Tensors are taken as they are, without importing torch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from relation_det.metrics.arrays import Array
from relation_det.metrics.image_rows import ImageRows
from relation_det.metrics.protocols import mode_name
from relation_det.metrics.schema import (
    Annotation,
    Category,
    Image,
    Predicate,
    Relation,
    SceneGraphFile,
)
from relation_det.utils.errors import InputError
from relation_det.utils.tensors import to_numpy

COCO_IDS = [id for id in range(1, 91) if id not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_AG_GROUPS = "attention", "spatial", "contacting"


def from_qpic(
    result: Mapping[str, Any],
    image_id: int,
    category_ids: Sequence[int] = COCO_IDS,
    predicate_ids: Sequence[int] | None = None,
) -> ImageRows:
    """One image's entry of what QPIC's `PostProcessHOI` returns.

    Its `verb_scores` already hold the object's score. Its labels and verbs are positions in
    `category_ids` and `predicate_ids`: by default, those of `hico_test`.
    """
    labels, verbs = to_numpy(result["labels"]).astype(int), to_numpy(result["verb_scores"])
    for label in labels[(labels < 0) | (labels >= len(category_ids))][:1]:
        raise InputError(
            f"predictions of image {image_id}: label {label} is no position among "
            f"{len(category_ids)} classes. Give your dataset's category_ids."
        )
    return ImageRows(
        image_id,
        _with_sizes(result["boxes"], inclusive=False),
        np.take(category_ids, labels),
        np.ones(len(labels)),
        np.column_stack([to_numpy(result["sub_ids"]), to_numpy(result["obj_ids"])]),
        np.arange(verbs.shape[-1]) + 1 if predicate_ids is None else predicate_ids,
        verbs,
    )


def from_scene_graph_benchmark(prediction: Any, image_info: Mapping[str, Any]) -> ImageRows:
    """One image's `BoxList` from Scene-Graph-Benchmark's relation head, at any scale.

    `image_info` is the dataset's `get_img_info(index)`: `image_id`, `width` and `height`. Ids are
    those of `vg150_test`. The background's column is left out, and the rest are not renormalised.
    """
    scale = np.divide([image_info["width"], image_info["height"]], prediction.size)
    corners = to_numpy(prediction.bbox).astype(float).reshape(-1, 4)
    if prediction.mode == "xywh":
        corners[:, 2:] += corners[:, :2] - 1
    scores = to_numpy(prediction.get_field("pred_rel_scores"))
    return ImageRows(
        image_info["image_id"],
        _with_sizes(corners * np.tile(scale, 2), inclusive=True),
        prediction.get_field("pred_labels"),
        prediction.get_field("pred_scores"),
        prediction.get_field("rel_pair_idxs"),
        np.arange(1, scores.shape[-1]),
        scores[..., 1:],
    )


def from_sttran(
    entry: Mapping[str, Any],
    image_ids: Iterable[int],
    mode: str = "sgdet",
    attention_logits: bool = True,
) -> list[ImageRows]:
    """One video's `pred`, as STTran's `evaluate_scene_graph` takes it. `image_ids` are its frames'.

    That scorer applies a softmax to `attention_distribution`, and so does this, unless
    `attention_logits` is false. Ids and boxes are those of `sttran_ground_truth`.
    """
    prefix = "" if mode_name(mode) == "predcls" else "pred_"
    labels, scores = (to_numpy(entry[prefix + name]) for name in ("labels", "scores"))
    boxes = _with_sizes(to_numpy(entry["boxes"])[:, 1:], inclusive=True)  # after the frame's number
    attention, *others = (to_numpy(entry[f"{group}_distribution"]) for group in _AG_GROUPS)
    if attention_logits:
        attention = np.exp(attention - attention.max(axis=1, keepdims=True), dtype=float)
        attention /= attention.sum(axis=1, keepdims=True)
    predicates = np.hstack([attention, *others])
    pairs, frame, ids = to_numpy(entry["pair_idx"]), to_numpy(entry["im_idx"]), list(image_ids)
    if frame.max(initial=-1) >= len(ids):
        raise InputError(
            f"predictions: im_idx reaches {frame.max():g}, but there are {len(ids)} image_ids. "
            "Give one for each of the video's frames."
        )
    images = []
    for number, image_id in enumerate(ids):
        used, own = np.unique(pairs[frame == number].astype(int), return_inverse=True)
        entities = boxes[used], labels[used], scores[used], own.reshape(-1, 2)
        columns = np.arange(predicates.shape[1]) + 1, predicates[frame == number]
        images.append(ImageRows(image_id, *entities, *columns))
    return images


def sttran_ground_truth(dataset: Any) -> SceneGraphFile:
    """The labels of STTran's `AG` dataset, with its own filters and its inclusive corners."""
    groups = {
        name: group for group in _AG_GROUPS for name in getattr(dataset, f"{group}_relationships")
    }
    predicate_id = {name: id for id, name in enumerate(dataset.relationship_classes, 1)}
    graph = SceneGraphFile(
        categories=[Category(id, name) for id, name in enumerate(dataset.object_classes) if id],
        rel_categories=[
            Predicate(id, name, groups[name], reversed=groups[name] == "spatial")
            for name, id in predicate_id.items()
        ],
        images=[],
        annotations=[],
        rel_annotations=[],
        protocol="ag",
    )

    def add_box(image: int, category: Any, corners: Any) -> int:
        id, box = len(graph.annotations) + 1, _with_sizes(corners, inclusive=True)[0].tolist()
        graph.annotations.append(Annotation(id, image, int(category), tuple(box)))
        return id

    videos = zip(dataset.video_list, dataset.gt_annotations, strict=True)
    frames = (frame for names, labels in videos for frame in zip(names, labels, strict=True))
    for image, (name, (first, *things)) in enumerate(frames, 1):
        graph.images.append(Image(image, name, 0, 0))
        person = add_box(image, 1, first["person_bbox"])
        for thing in things:
            box = add_box(image, thing["class"], thing["bbox"])
            for group in _AG_GROUPS:
                for at in to_numpy(thing[f"{group}_relationship"]).ravel().tolist():
                    predicate = predicate_id[getattr(dataset, f"{group}_relationships")[at]]
                    id = len(graph.rel_annotations) + 1
                    graph.rel_annotations.append(Relation(id, image, person, box, predicate))
    return graph


def _with_sizes(corners: Any, inclusive: bool) -> Array:
    """(n, 4) x, y, width, height. Between `inclusive` corners, each side is a pixel longer."""
    boxes = to_numpy(corners).astype(float).reshape(-1, 4)
    boxes[:, 2:] = np.maximum(boxes[:, 2:] - boxes[:, :2] + inclusive, 0)
    return boxes
