"""A split that tests triplet types unseen in training. It is ours: DDS does not publish its own."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import replace

from relation_det.data.dataset import (
    RelationDataset,
    TripletType,
    mark_unseen,
    triplet_types,
    types_in,
)

UNSEEN_SHARE = 80 / 499  # Of the test set's types, in DDS's split of Action Genome.


def compositional_split(
    train: RelationDataset, test: RelationDataset, seed: int = 0, share: float = UNSEEN_SHARE
) -> tuple[RelationDataset, RelationDataset]:
    """Drops training videos until `share` of the test set's triplet types are unseen.

    Types are held out from the one in fewest videos upwards; the seed orders equals. A type is
    passed over if training would lose an object or a predicate altogether. A picture counts as a
    video. The test set keeps all its records, and gains the marks.
    """
    types_of: dict[object, set[TripletType]] = defaultdict(set)
    for record in train.records:
        types_of[_video(record)].update(triplet_types(record))
    videos_of: dict[TripletType, set[object]] = defaultdict(set)
    for video, types in types_of.items():
        for triplet in types:
            videos_of[triplet].add(video)
    counts = Counter({triplet: len(videos) for triplet, videos in videos_of.items()})
    tested, parts = types_in(test.records), _parts(counts)

    def rank(triplet: TripletType) -> tuple[int, bytes]:
        return len(videos_of[triplet]), hashlib.sha256(f"{seed} {triplet}".encode()).digest()

    dropped: set[object] = set()
    for triplet in sorted(tested & counts.keys(), key=rank):
        if len(tested - counts.keys()) >= share * len(tested):
            break
        videos = videos_of[triplet] - dropped
        remaining = counts - Counter(t for video in videos for t in types_of[video])
        if _parts(remaining) == parts:
            counts = remaining
            dropped |= videos

    kept = [record for record in train.records if _video(record) not in dropped]
    return (
        replace(train, records=kept),
        replace(test, triplet_classes=mark_unseen(tested, set(counts))),
    )


def _video(record: dict) -> object:
    return record.get("video_id", ("picture", record["image_id"]))


def _parts(types: Counter[TripletType]) -> set[tuple[int, int]]:
    """Each class that occurs, with its role."""
    return {part for triplet in types for part in enumerate(triplet)}
