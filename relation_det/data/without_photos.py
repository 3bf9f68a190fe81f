"""Labels whose photos are not read, which still teach class names and geometry."""

from dataclasses import replace

from relation_det.data.dataset import Record, RelationDataset
from relation_det.utils.errors import InputError
from relation_det.utils.names import ids_by_name, predicates_by_name


def with_labels_alone(
    datasets: list[RelationDataset], labels: dict[str, RelationDataset]
) -> list[RelationDataset]:
    """`datasets`, followed by each of `labels` in their classes and with `has_photo` false.

    Object classes are added as needed. Relations with a predicate that `datasets` lack are dropped.
    """
    first = datasets[0]
    things, records = list(first.thing_classes), []
    for name, source in labels.items():
        known = ids_by_name(source.thing_classes, things, range(len(things)))
        things += [n for n, at in zip(source.thing_classes, known, strict=True) if at is None]
        thing_at = ids_by_name(source.thing_classes, things, range(len(things)))
        predicate_at = predicates_by_name(source.predicate_classes, first.predicate_classes)
        own = [
            _translated(one, thing_at, predicate_at) for one in source.records if one["relations"]
        ]
        if not any(record["relations"] for record in own):
            raise InputError(f"{name}: has no relation with a predicate of DATASETS.TRAIN.")
        records.append(own)
    next_id = max(first.thing_ids, default=0) + 1
    ids = [*first.thing_ids, *range(next_id, next_id + len(things) - len(first.thing_ids))]
    extended = [replace(dataset, thing_classes=things, thing_ids=ids) for dataset in datasets]
    return extended + [replace(extended[0], records=own) for own in records]


def _translated(
    record: Record, thing_at: list[int | None], predicate_at: list[int | None]
) -> Record:
    boxes = record["annotations"]
    # With no photo to give a size, the boxes' extent comes near it.
    width, height = (max(1, *(box["bbox"][side] for box in boxes)) for side in (2, 3))
    return {
        "file_name": record["file_name"],
        "image_id": record["image_id"],
        "width": record["width"] or width,
        "height": record["height"] or height,
        "has_photo": False,
        "annotations": [box | {"category_id": thing_at[box["category_id"]]} for box in boxes],
        "relations": [
            (s, predicate_at[p], o)
            for s, p, o in record["relations"]
            if predicate_at[p] is not None
        ],
    }
