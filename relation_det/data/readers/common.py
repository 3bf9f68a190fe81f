"""What several readers share."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from relation_det.data.dataset import XYXY_ABS, Record, RelationDataset
from relation_det.data.pictures import PICTURE_SUFFIXES, size_if_readable
from relation_det.utils.errors import InputError

Box = tuple[float, float, float, float]
"""(x1, y1, x2, y2) in continuous pixels."""
Entity = tuple[int, Box]
"""A position in `thing_classes`, and a box."""
Triplet = tuple[Entity, int, Entity]
_MAX_COORDINATE = 1e8
# In bytes, for one array. HICO-DET's anno_test, the most compressible that we read, is 46 MB.
LEAST_LIMIT, MOST_GROWTH, HIGHEST_LIMIT = 64 * 2**20, 64, 2**30


def inclusive_box(x1: float, y1: float, x2: float, y2: float) -> Box:
    """From 1-based inclusive pixels, so that plain IoU equals the benchmarks' "+1" IoU."""
    return float(x1) - 1, float(y1) - 1, float(x2), float(y2)


def stored_pixels_record(
    file_name: str, image_id: int, size: tuple[int, int] | None = None
) -> Record:
    """The start of a record from a benchmark, whose boxes ignore any EXIF rotation."""
    width, height = size or size_if_readable(file_name, apply_exif=False)
    return {
        "file_name": file_name,
        "image_id": image_id,
        "width": width,
        "height": height,
        "apply_exif": False,
    }


def graph_fields(triplets: Iterable[Triplet], entities: Iterable[Entity] = ()) -> Record:
    """A record's `annotations` and `relations`. Equal entities are one; equal triplets are not."""
    positions = {entity: position for position, entity in enumerate(dict.fromkeys(entities))}
    relations = [
        (positions.setdefault(s, len(positions)), p, positions.setdefault(o, len(positions)))
        for s, p, o in triplets
    ]
    return {"annotations": [annotation(*entity) for entity in positions], "relations": relations}


def annotation(category: int, box: Sequence[float]) -> dict[str, Any]:
    if not math.hypot(*box) <= _MAX_COORDINATE:  # Also true for NaN.
        raise ValueError(f"the box {list(box)} is in no picture")
    return {"bbox": list(box), "bbox_mode": XYXY_ABS, "category_id": category}


def with_classes_by_name(records: list[Record], **metadata: Any) -> RelationDataset:
    """For records that hold names in place of classes. Ids are places among the sorted names."""
    things = sorted({box["category_id"] for record in records for box in record["annotations"]})
    predicates = sorted({name for record in records for _, name, _ in record["relations"]})
    thing_at = {name: position for position, name in enumerate(things)}
    predicate_at = {name: position for position, name in enumerate(predicates)}
    for record in records:
        for box in record["annotations"]:
            box["category_id"] = thing_at[box["category_id"]]
        record["relations"] = [(s, predicate_at[p], o) for s, p, o in record["relations"]]
    ids = ids_from_one(things), ids_from_one(predicates)
    return RelationDataset(records, things, predicates, *ids, has_own_ids=False, **metadata)


def unpacking_limit(path: Path) -> int:
    """The bytes to which one array of a compressed file may expand."""
    return min(max(LEAST_LIMIT, MOST_GROWTH * path.stat().st_size), HIGHEST_LIMIT)


def read_lines(path: Path) -> list[str]:
    """Those that are not empty."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path}: the text is not UTF-8. Save it as UTF-8.") from None
    return [line.strip() for line in lines if line.strip()]


def ids_from_one(names: Sequence[str]) -> list[int]:
    """Ids for a format that has none of its own. SGG-Benchmark takes id 0 for background."""
    return list(range(1, len(names) + 1))


def numbered(items: Sequence[Any], number: float, what: str, first: int = 0) -> Any:
    """`items[number - first]`, where a negative or fractional number is an error too."""
    if number != int(number) or not first <= number < first + len(items):
        raise ValueError(f"{what} is {number}, not one of {first} to {first + len(items) - 1}")
    return items[int(number) - first]


@contextmanager
def blame(path: Path, record: str) -> Iterator[None]:
    """Turns a failure to make sense of one record into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}: {record}: {cause[:200]}. Correct that record.") from None


class PictureFolders:
    """Finds pictures by name; failing that by stem, since copies differ in suffix and case."""

    def __init__(self, folders: Sequence[Path]) -> None:
        present = [folder for folder in folders if folder.is_dir()]
        self._first, self._folders = (present or folders)[0], present
        self._by_name: dict[str, str] = {}
        self._by_stem: dict[str, str] = {}
        for folder in present:
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                stem, _, suffix = entry.name.lower().rpartition(".")
                self._by_name.setdefault(entry.name, entry.path)
                if f".{suffix}" in PICTURE_SUFFIXES:
                    self._by_stem.setdefault(stem, entry.path)

    def find(self, name: str) -> str:
        """The picture's path; if it is missing, where it should be."""
        found = self._by_name.get(name) or self._by_stem.get(name.lower().rpartition(".")[0])
        if not found and "/" in name:
            found = next((str(f / name) for f in self._folders if (f / name).is_file()), None)
        return found or f"{self._first}{os.sep}{name}"


def numbers_in(row: str) -> list[float]:
    """Where semicolons or spaces part the numbers, a comma is a decimal one."""
    row = row.replace('"', "").strip(",; \t")
    if re.search(r"\d[;\s]+-?\d", row):
        row = row.replace(",", ".")
    return [float(cell) for cell in re.split(r"\s*[,;\s]\s*", row)] if row else []
