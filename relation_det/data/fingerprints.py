"""Recognising photos under any name, so that a model is not tested on what it learnt from."""

import hashlib
import os
from collections.abc import Iterable
from functools import cache

import msgspec

from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.pictures import source_file

_SAMPLE_BYTES = 4096
# Different pictures in these formats can have one size, and long stretches in common.
_UNCOMPRESSED = (".bmp", ".ppm", ".pgm", ".tif", ".tiff")


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def _file_fingerprint(path: str) -> str:
    """From its size, start, middle and end, which spares reading a whole dataset."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much)
            size = os.fstat(file.fileno()).st_size
            if size <= 3 * _SAMPLE_BYTES or path.lower().endswith(_UNCOMPRESSED):
                return _digest(file.readall())
            parts = [b"%d" % size]
            for start in 0, size // 2, size - _SAMPLE_BYTES:
                file.seek(start)
                parts.append(file.read(_SAMPLE_BYTES))
            return _digest(b"".join(parts))
    except OSError:
        return ""


def photo_fingerprints(records: Iterable[Record]) -> list[str]:
    """One for each record: equal for copies of a file, and empty if it is missing."""
    of_video = cache(_file_fingerprint)
    return [
        _digest(f"{of_video(source_file(record))} {record['frame_id']}".encode())
        if "video_file" in record
        else _file_fingerprint(source_file(record))
        for record in records
    ]


def dataset_fingerprint(dataset: RelationDataset, photos: list[str]) -> str:
    """Of the photos, their names, order and labels, in whatever folder they lie."""
    digest = hashlib.blake2b(digest_size=8)
    digest.update(msgspec.json.encode([dataset.thing_classes, dataset.predicate_classes]))
    for record, photo in zip(dataset.records, photos, strict=True):
        boxes = [(box["category_id"], *box["bbox"]) for box in record["annotations"]]
        place = record["file_name"].rpartition(os.sep)[2], record.get("video_id")
        digest.update(repr((photo, place, boxes, record["relations"])).encode())
    return digest.hexdigest()
