"""A dataset that the user's own code put in Detectron2's catalogs."""

from collections.abc import Callable
from functools import lru_cache
from operator import index
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from relation_det.data.dataset import Record, RelationDataset, TripletClass, videos_together
from relation_det.data.pictures import size_if_readable
from relation_det.data.problems import require_readable
from relation_det.data.readers.common import annotation, blame, numbered
from relation_det.utils.errors import InputError


def read_registered(name: str) -> RelationDataset:
    """Needs `relations` in each record, and `thing_classes` and `predicate_classes` as metadata.

    The other fields of `RelationDataset` are optional metadata. Class ids default to positions.
    """
    return _read(name, DatasetCatalog[name])


@lru_cache(maxsize=8)
def _read(name: str, loader: Callable[[], list[Record]]) -> RelationDataset:
    sources = loader()  # First, since a loader may fill in the metadata.
    metadata = MetadataCatalog.get(name)
    things, predicates = metadata.get("thing_classes"), metadata.get("predicate_classes")
    if things is None or predicates is None:
        raise InputError(
            f"the dataset {name} lacks class names. Call "
            f'MetadataCatalog.get("{name}").set(thing_classes=[...], predicate_classes=[...]).'
        )
    records = []
    for position, source in enumerate(sources):
        with blame(Path(name), f"record {position}"):
            records.append(_record(source, position, range(len(things)), range(len(predicates))))
    ids = [record["image_id"] for record in records]
    if not all(isinstance(image_id, int) for image_id in ids) or len(set(ids)) < len(ids):
        raise InputError(f'the dataset {name} needs a different integer "image_id" in each record.')
    original_ids = metadata.get("thing_dataset_id_to_contiguous_id", {})
    thing_ids = sorted(original_ids, key=original_ids.get) or range(len(things))
    dataset = RelationDataset(
        videos_together(records),
        list(things),
        list(predicates),
        list(metadata.get("thing_ids", thing_ids)),
        list(metadata.get("predicate_ids", range(len(predicates)))),
        list(metadata.get("predicate_groups", [])),
        list(metadata.get("reversed_predicates", [])),
        [TripletClass(*triplet) for triplet in metadata.get("triplet_classes", [])],
        metadata.get("protocol", "vrd"),
    )
    require_readable(dataset, name)
    return dataset


def _record(source: Record, position: int, things: range, predicates: range) -> Record:
    record = source | {"file_name": str(source["file_name"])}
    image_id = source.get("image_id", position)
    record["image_id"] = index(image_id) if hasattr(image_id, "__index__") else image_id
    if "width" in source and "height" in source:
        record["width"], record["height"] = int(source["width"]), int(source["height"])
    else:
        size = size_if_readable(record["file_name"], source.get("apply_exif", True))
        record["width"], record["height"] = size
    record["annotations"] = [
        annotation(
            numbered(things, box["category_id"], "a category_id"),
            BoxMode.convert(list(map(float, box["bbox"])), box["bbox_mode"], BoxMode.XYXY_ABS),
        )
        for box in source.get("annotations", [])
    ]
    boxes = range(len(record["annotations"]))
    record["relations"] = [
        (
            numbered(boxes, s, "a relation's subject"),
            numbered(predicates, p, "a relation's predicate"),
            numbered(boxes, o, "a relation's object"),
        )
        for s, p, o in source["relations"]
    ]
    return record
