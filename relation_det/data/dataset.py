"""The one shape that every reader yields."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Record = dict[str, Any]
"""Detectron2's dataset dict, plus `relations`:

    file_name      path of the picture; read it with `pictures.read_frame(record)`
    image_id       int
    width, height  of the picture that the boxes refer to
    annotations    [{"bbox": [x1, y1, x2, y2], "bbox_mode": XYXY_ABS, "category_id": int}]
    relations      [(subject, predicate, object)]: two positions in `annotations` around a
                   position in `predicate_classes`

Frames of a video also have `video_id` and `frame_id`, and stand together, in order.
"""


class TripletClass(NamedTuple):
    """A type of triplet, as positions in `thing_classes` and `predicate_classes`."""

    subject: int
    predicate: int
    object: int
    rare: bool = False
    unseen: bool = False


@dataclass
class RelationDataset:
    """Records, with the metadata that tells one dataset from another."""

    records: list[Record]
    thing_classes: list[str]
    predicate_classes: list[str]
    # The ids that the dataset's scene-graph JSON and its predictions give those classes.
    thing_ids: list[int]
    predicate_ids: list[int]
    # One per predicate, or empty.
    predicate_groups: list[str] = field(default_factory=list)
    # Predicates stored subject first, but read object first.
    reversed_predicates: list[str] = field(default_factory=list)
    triplet_classes: list[TripletClass] = field(default_factory=list)
    protocol: str = "vrd"
