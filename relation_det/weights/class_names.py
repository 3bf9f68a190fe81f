"""The classes that DETR's weights know."""

from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES

_COCO_NAMES = {entry["id"]: entry["name"] for entry in COCO_CATEGORIES if entry["isthing"]}
COCO_CLASSES = [_COCO_NAMES.get(id, "") for id in range(91)]
"""The rows of DETR's class head, which counts by COCO's sparse ids."""


def classes_of_detr(rows: int) -> list[str]:
    """What a class head's rows stand for, but for the last. QPIC's start file has only COCO's 80.

    Empty for a DETR that was trained on other classes.
    """
    return {92: COCO_CLASSES, 81: list(_COCO_NAMES.values())}.get(rows, [])
