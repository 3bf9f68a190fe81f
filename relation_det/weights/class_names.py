"""Finding a class among those that pretrained weights know."""

from collections.abc import Sequence

from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES

from relation_det.utils.names import ids_by_name, plain_name

_COCO_NAMES = {entry["id"]: entry["name"] for entry in COCO_CATEGORIES if entry["isthing"]}
COCO_CLASSES = [_COCO_NAMES.get(id, "") for id in range(91)]
"""The rows of DETR's class head, which counts by COCO's sparse ids."""

_OTHER_NAMES = {
    "person": "man woman boy girl child people human pedestrian player worker",
    "bicycle": "bike",
    "motorcycle": "motorbike scooter",
    "airplane": "plane aeroplane",
    "truck": "van lorry",
    "boat": "ship",
    "fire hydrant": "hydrant",
    "handbag": "bag purse",
    "suitcase": "luggage",
    "sports ball": "ball",
    "baseball bat": "bat",
    "tennis racket": "racket",
    "cup": "mug",
    "couch": "sofa",
    "potted plant": "plant",
    "dining table": "table desk",
    "tv": "television monitor screen",
    "cell phone": "phone cellphone smartphone",
    "refrigerator": "fridge",
    "oven": "stove",
    "clock": "watch",
}
_COCO_NAME_OF = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}


def classes_of_detr(rows: int) -> list[str]:
    """What a class head's rows stand for, but for the last. QPIC's start file has only COCO's 80.

    Empty for a DETR that was trained on other classes.
    """
    return {92: COCO_CLASSES, 81: list(_COCO_NAMES.values())}.get(rows, [])


def rows_by_name(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Each name's position in `known`, or that of the COCO class that it is another word for."""
    coco_names = [_COCO_NAME_OF.get(plain_name(name), name) for name in names]
    own, other = (ids_by_name(some, known, range(len(known))) for some in (names, coco_names))
    return [second if first is None else first for first, second in zip(own, other, strict=True)]
