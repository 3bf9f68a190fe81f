"""Action Genome (Ji et al., 2020), with the frames that STTran and its successors use."""

import os
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from relation_det.data.compositional import compositional_split
from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.readers.common import annotation, blame, ids_from_one, read_lines
from relation_det.data.readers.format import Format, Layout, one_split
from relation_det.data.readers.safe_pickle import as_list, read_pickle
from relation_det.data.source import Source
from relation_det.utils.errors import InputError

OBJECT_FILE = "object_bbox_and_relationship.pkl"
PERSON_FILE = "person_bbox.pkl"
NAME_FILES = ("object_classes.txt", "relationship_classes.txt")
GROUPS = ["attention"] * 3 + ["spatial"] * 6 + ["contacting"] * 17
MIN_FRAMES = 3
SGDET_SMALL_SIDE = 16
LAYOUT = Layout(
    ("ag", "action_genome", "ActionGenome/dataset/ag"),
    (
        "annotations/{object_bbox_and_relationship,person_bbox}.pkl",
        "annotations/{object,relationship}_classes.txt",
        "frames/001YG.mp4/000089.png ..., or videos/001YG.mp4 ...",
    ),
)
_PICKLE_STARTS = (b"\x80", b"(dp", b"}q")


def read_action_genome(folder: Path, sgdet: bool = False) -> dict[str, RelationDataset]:
    """The "train" and "test" splits of the annotations/ folder.

    Left out: small object boxes (with `sgdet`), then frames without a person or an object, then
    videos with too few frames. Ids count all frames, so that no filter moves them.
    """
    for name in (OBJECT_FILE, PERSON_FILE, *NAME_FILES):
        if not (folder / name).is_file():
            raise InputError(f"{folder} lacks {name}. Put all Action Genome's annotations there.")
    things, predicates = (read_lines(folder / name) for name in NAME_FILES)
    if len(predicates) != len(GROUPS):
        raise InputError(
            f"{folder / NAME_FILES[1]} has {len(predicates)} names, not Action Genome's "
            f"{len(GROUPS)}. Download it again."
        )
    thing_at, predicate_at = _Positions(things), _Positions(predicates)
    objects, people = read_pickle(folder / OBJECT_FILE), read_pickle(folder / PERSON_FILE)
    with blame(folder / OBJECT_FILE, 'the keys, which should be like "001YG.mp4/000089.png"'):
        frames = sorted((*_video_and_number(key), key) for key in objects)

    # A pickle can list one object any number of times in two bytes each, or in none.
    room = (folder / OBJECT_FILE).stat().st_size

    def spend(count: int) -> None:
        nonlocal room
        if (room := room - count) < 0:
            raise InputError(
                f"{folder / OBJECT_FILE} repeats its records far beyond its own size, so it is not "
                "Action Genome's. Download it again."
            )

    def record(key: str) -> Record | None:
        with blame(folder / PERSON_FILE, key):
            person_boxes = as_list(people[key]["bbox"])
            if not person_boxes:
                return None
            x1, y1, x2, y2 = map(float, as_list(person_boxes[0]))
            boxes = [annotation(thing_at["person"], (x1, y1, x2, y2))]
            width, height = map(int, as_list(people[key]["bbox_size"]))
        relations = []
        with blame(folder / OBJECT_FILE, key):
            spend(len(objects[key]))
            for thing in objects[key]:
                if not thing["visible"]:
                    continue
                x, y, w, h = map(float, as_list(thing["bbox"]))
                if sgdet and min(w, h) <= SGDET_SMALL_SIDE:
                    continue
                spend(len(names := _predicates(thing)))
                relations += [(0, predicate_at[name], len(boxes)) for name in names]
                boxes.append(annotation(thing_at[thing["class"]], (x, y, x + w, y + h)))
        if len(boxes) == 1:
            return None
        return {"width": width, "height": height, "annotations": boxes, "relations": relations}

    splits: dict[str, list[Record]] = {"train": [], "test": []}
    by_video = groupby(enumerate(frames, 1), key=lambda item: item[1][0])
    for video_id, (video, its_frames) in enumerate(by_video, 1):
        pictures = _Pictures(folder.parent, video)
        kept = [
            (key, pictures.fields(key, number) | {"image_id": at, "video_id": video_id} | graph)
            for at, (_, number, key) in its_frames
            if (graph := record(key))
        ]
        if len(kept) >= MIN_FRAMES:
            key = kept[0][0]
            with blame(folder / OBJECT_FILE, key):
                splits[objects[key][0]["metadata"]["set"]] += [frame for _, frame in kept]

    empty = RelationDataset(
        [],
        things,
        predicates,
        ids_from_one(things),
        ids_from_one(predicates),
        predicate_groups=list(GROUPS),
        reversed_predicates=[p for p, g in zip(predicates, GROUPS, strict=True) if g == "spatial"],
        protocol="ag",
        is_benchmark=True,
    )
    return {split: replace(empty, records=records) for split, records in splits.items()}


def _video_and_number(key: str) -> tuple[str, int]:
    video, picture = key.split("/")
    return video, int(picture.partition(".")[0])


def _predicates(thing: dict[str, Any]) -> list[str]:
    return [
        name
        for group in ("attention", "spatial", "contacting")
        for name in thing[f"{group}_relationship"] or ()
    ]


class _Positions(dict[str, int]):
    """The text files omit the "/" and "_" that the names have in the pickles."""

    def __init__(self, names: list[str]) -> None:
        self._bare = {self._strip(name): position for position, name in enumerate(names)}

    def __missing__(self, name: str) -> int:
        if self._strip(name) not in self._bare:
            raise ValueError(f'"{name}" is not in {" or ".join(NAME_FILES)}')
        return self.setdefault(name, self._bare[self._strip(name)])

    @staticmethod
    def _strip(name: str) -> str:
        return name.replace("/", "").replace("_", "").lower()


class _Pictures:
    """Where one video's frames are: in frames/, or else in the video itself."""

    def __init__(self, root: Path, video: str) -> None:
        self._frames = f"{root / 'frames'}{os.sep}"
        dumped, source = root / "frames" / video, root / "videos" / video
        self._dumped = {f"{video}/{picture.name}" for picture in dumped.glob("*")}
        self._video = str(source) if source.is_file() else None

    def fields(self, key: str, number: int) -> Record:
        fields: Record = {"file_name": self._frames + key, "frame_id": number}
        if self._video and key not in self._dumped:
            fields["video_file"] = self._video
        return fields


def _read(source: Source) -> RelationDataset:
    path = source.path
    if path.name not in (OBJECT_FILE, PERSON_FILE):
        raise InputError(
            f"{path} is a pickle, and the only one we read is Action Genome's {OBJECT_FILE}, "
            "under that name."
        )
    train, test = read_action_genome(path.parent).values()
    return one_split(path, test, bool(train.records), "ag_train") if test.records else train


def _builtin(root: Path, split: str, variant: str) -> RelationDataset:
    path = LAYOUT.find(root, f"annotations/{OBJECT_FILE}")
    splits = _both_splits(path.parent, variant == "sgdet", path.stat().st_mtime_ns)
    if variant == "compositional":
        train, test = compositional_split(splits["train"], splits["test"])
        return train if split == "train" else test
    return splits[split]


@lru_cache(maxsize=1)
def _both_splits(folder: Path, sgdet: bool, version: int) -> dict[str, RelationDataset]:
    """One slow read gives both, and a training run needs both."""
    return read_action_genome(folder, sgdet)


FORMAT = Format(
    "Action Genome",
    lambda source: source.start.startswith(_PICKLE_STARTS),
    _read,
    suffixes=(".pkl",),
    names={
        "_".join(filter(None, ("ag", variant, split))): partial(
            _builtin, split=split, variant=variant
        )
        for variant in ("", "compositional", "sgdet")
        for split in ("train", "test")
    },
    layout=LAYOUT,
)
