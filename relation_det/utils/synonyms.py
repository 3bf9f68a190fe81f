"""Finding a class among those that a model knows, also under another word for it."""

from collections.abc import Sequence

from relation_det.utils.names import ids_by_name, plain_name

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


def rows_by_name(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Each name's position in `known`, or that of the COCO class that it is another word for."""
    coco_names = [_COCO_NAME_OF.get(plain_name(name), name) for name in names]
    own, other = (ids_by_name(some, known, range(len(known))) for some in (names, coco_names))
    return [second if first is None else first for first, second in zip(own, other, strict=True)]
