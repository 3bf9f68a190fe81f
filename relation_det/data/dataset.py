"""The one shape that every reader yields."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Record = dict[str, Any]
"""Detectron2's dataset dict, plus `relations`:

    file_name      path of the picture; read it with `pictures.read_frame(record)`
    image_id       int
    width, height  of the picture that the boxes refer to
    annotations    [{"bbox": [x1, y1, x2, y2], "bbox_mode": XYXY_ABS, "category_id": int}];
                   a detector's boxes may also have a "score" and a "track_id"
    relations      [(subject, predicate, object)]: two positions in `annotations` around a
                   position in `predicate_classes`

Frames of a video also have `video_id` and `frame_id`, and stand together, in order.

Where they apply:

    apply_exif        False if the boxes refer to the stored pixels, whatever the EXIF rotation
    video_file        the picture is frame `frame_id` (from 1) of this video, not `file_name`
    has_photo         False for labels that are learnt from without their picture
    why_missing       what to say if `file_name` does not exist
    known_categories  positions in `thing_classes` of the classes known to be in the picture

`width` and `height` are 0 if neither the annotations nor a picture on disk give them.
"""

XYXY_ABS = 0
"""The value of Detectron2's `BoxMode.XYXY_ABS`, so that reading a dataset needs no torch."""

TripletType = tuple[int, int, int]
"""The classes of a subject, a predicate and an object, as positions."""


class TripletClass(NamedTuple):
    """A type of triplet, as positions in `thing_classes` and `predicate_classes`."""

    subject: int
    predicate: int
    object: int
    rare: bool = False
    unseen: bool = False


class Problem(NamedTuple):
    """Something wrong with a dataset, or left out of it."""

    kind: str  # A few words, shared by all problems like this one.
    message: str  # Names the record, and the fix.
    fatal: bool = False  # Training on the dataset would stop or go wrong.
    # What to show of it: an image, (name, corners) of boxes, and a predicate from first to last.
    image_id: int | None = None
    boxes: tuple[tuple[str, Any], ...] = ()
    predicate: str | None = None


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
    # A published split, read from its own files.
    is_benchmark: bool = field(default=False, compare=False)
    # False where class ids are only places among the sorted names, and so can shift.
    has_own_ids: bool = True
    # What the reader left out. `problems.find_problems` adds what the records and pictures show.
    problems: list[Problem] = field(default_factory=list)


def triplet_types(record: Record) -> list[TripletType]:
    """The type of each of a record's relations."""
    boxes = record["annotations"]
    return [
        (boxes[s]["category_id"], p, boxes[o]["category_id"]) for s, p, o in record["relations"]
    ]


def types_in(records: Iterable[Record]) -> set[TripletType]:
    return {triplet for record in records for triplet in triplet_types(record)}


def mark_unseen(types: Iterable[TripletType], seen: set[TripletType]) -> list[TripletClass]:
    return [TripletClass(*triplet, unseen=triplet not in seen) for triplet in sorted(types)]


def videos_together(records: list[Record]) -> list[Record]:
    """Each video's frames in order, where its first frame stood. Other records keep their order."""
    first_place: dict[int | str, int] = {}

    def place(at: int) -> tuple[int, int]:
        record = records[at]
        if "video_id" not in record:
            return at, 0
        return first_place.setdefault(record["video_id"], at), record.setdefault("frame_id", at)

    return [records[at] for at in sorted(range(len(records)), key=place)]
