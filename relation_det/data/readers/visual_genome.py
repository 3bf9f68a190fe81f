"""Visual Genome (Krishna et al., 2017) as downloaded: relationships.json or scene_graphs.json."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from relation_det.data.dataset import Problem, Record, RelationDataset
from relation_det.data.readers.common import (
    PictureFolders,
    blame,
    graph_fields,
    stored_pixels_record,
    with_classes_by_name,
)
from relation_det.data.readers.format import Format
from relation_det.data.source import Source
from relation_det.metrics.schema import Id
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import read_json

IMAGE_DATA = "image_data.json"


class Picture(msgspec.Struct, gc=False):
    """A record of image_data.json."""

    width: int
    height: int
    image_id: Id | None = None
    id: Id | None = None  # its name in version 1.0
    image_name: str | None = None

    def __post_init__(self) -> None:
        self.image_id = self.id if self.image_id is None else self.image_id
        if self.image_id is None:
            raise ValueError('"image_id" is missing')


class _Object(msgspec.Struct, gc=False):
    x: float
    y: float
    w: float
    h: float
    object_id: int | None = None
    name: str | None = None
    names: list[str] = []


class _Relationship(msgspec.Struct, gc=False):
    predicate: str
    subject: _Object | None = None
    object: _Object | None = None
    subject_id: int | None = None
    object_id: int | None = None


class _Image(msgspec.Struct, gc=False):
    image_id: Id
    relationships: list[_Relationship]
    objects: list[_Object] = []


def picture_folders(folder: Path) -> PictureFolders:
    """The two archives, unpacked together or apart."""
    archives = "VG_100K", "VG_100K_2"
    places = [*archives, *(f"{up}/{one}" for up in ("images", "images2") for one in archives)]
    return PictureFolders([folder / place for place in (*places, "images", "")])


def empty_record(picture: Picture, folders: PictureFolders) -> Record:
    file_name = folders.find(picture.image_name or f"{picture.image_id}.jpg")
    size = (picture.width, picture.height) if min(picture.width, picture.height) > 0 else None
    return stored_pixels_record(file_name, picture.image_id or 0, size)


def read_visual_genome(source: Source) -> RelationDataset:
    """Names are free text. They are put in lower case, and an object goes by its first."""
    path = source.path
    described = path.with_name(IMAGE_DATA)
    pictures = read_json(described, list[Picture]) if described.is_file() else []
    picture_of, folders = {one.image_id: one for one in pictures}, picture_folders(path.parent)
    records: dict[int, Record] = {}
    problems: list[Problem] = []
    for image in source.text.decode(list[_Image]):
        if image.image_id in records:
            raise InputError(f"{path}: image_id {image.image_id} is used twice. List each once.")
        with blame(path, f"image {image.image_id}"):
            boxes = [_entity(one) for one in image.objects if _name(one)]
            graph = graph_fields(_triplets(image, problems), boxes)
        picture = picture_of.get(image.image_id) or Picture(0, 0, image.image_id)
        records[image.image_id] = empty_record(picture, folders) | graph
    return with_classes_by_name(list(records.values()), protocol="vg", problems=problems)


def _triplets(image: _Image, problems: list[Problem]) -> Iterator[tuple]:
    listed: dict[int | None, _Object] = {one.object_id: one for one in image.objects}
    listed.pop(None, None)
    for at, relationship in enumerate(image.relationships):
        subject = relationship.subject or listed.get(relationship.subject_id)
        object = relationship.object or listed.get(relationship.object_id)
        predicate = _plain(relationship.predicate)
        if subject and object and predicate and _name(subject) and _name(object):
            yield _entity(subject), predicate, _entity(object)
        else:
            message = f"image {image.image_id}: relationships[{at}] lacks a box or a name."
            problems.append(Problem("incomplete relation", f"{message} It is left out."))


def _entity(one: _Object) -> tuple:
    return _name(one), (one.x, one.y, one.x + one.w, one.y + one.h)


def _name(one: _Object) -> str:
    return _plain(one.name or (one.names[0] if one.names else ""))


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


FORMAT = Format(
    "Visual Genome's JSON", lambda source: "relationships" in source.entry_keys, read_visual_genome
)
