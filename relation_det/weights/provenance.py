"""What a model has learnt from. It travels in the checkpoint, and on to fine-tuned models."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from relation_det.data.dataset import RelationDataset
from relation_det.data.fingerprints import dataset_fingerprint, photo_fingerprints
from relation_det.utils.errors import InputError

STARTER_ORIGIN = Path(__file__).with_name("starter.json")


class StarterOrigin(msgspec.Struct, frozen=True):
    """The starter's hub models, and what it learnt from."""

    detr: str
    dino: str
    photos: list[str]  # file names, without their suffixes
    fingerprints: list[str]
    labels: list[str]  # as `photos`, for labels that came without theirs


@cache
def starter_origin() -> StarterOrigin:
    return msgspec.json.decode(STARTER_ORIGIN.read_bytes(), type=StarterOrigin)


class Provenance(msgspec.Struct, frozen=True):
    # Fingerprints.
    photos: list[str] = []
    datasets: list[str] = []
    benchmarks_only: bool = True
    from_starter: bool = False
    from_starters_labels: bool = False  # those without photos, which taught the pair prior too

    @classmethod
    def of(cls, datasets: Sequence[RelationDataset]) -> "Provenance":
        photos = [photo_fingerprints(dataset.records) for dataset in datasets]
        return cls(
            sorted({photo for some in photos for photo in some}),
            list(map(dataset_fingerprint, datasets, photos)),
            all(dataset.is_benchmark for dataset in datasets),
        )

    def __or__(self, other: "Provenance") -> "Provenance":
        return Provenance(
            sorted({*self.photos, *other.photos}),
            list(dict.fromkeys(self.datasets + other.datasets)),
            self.benchmarks_only and other.benchmarks_only,
            self.from_starter or other.from_starter,
            self.from_starters_labels or other.from_starters_labels,
        )

    def is_training_set(self, name: str, dataset: RelationDataset) -> bool:
        """True for a dataset that the model was trained on; false for one that is new to it.

        Anything between gives scores that look like a test's and are not, and so is an error.
        """
        if not (self.photos or self.from_starter or self.from_starters_labels):
            return False
        photos = photo_fingerprints(dataset.records)
        labelled = [
            (record["file_name"], photo)
            for record, photo in zip(dataset.records, photos, strict=True)
            if record["relations"]
        ]
        if self.from_starter:
            _refuse_starters_photos(name, labelled)
        if dataset_fingerprint(dataset, photos) in self.datasets:
            return True
        if self.from_starters_labels:
            _refuse_starters_labels(name, labelled)
        known = set(self.photos) - {""}
        learnt = [file for file, photo in labelled if photo in known]
        # A benchmark's splits may share a few photos, and published scores include them.
        excused = len(labelled) // 2 if self.benchmarks_only and dataset.is_benchmark else 0
        if len(learnt) > excused:
            raise InputError(
                f"{name}: {len(learnt)} of its {len(labelled)} labelled photos, such as "
                f"{learnt[0]}, are among the model's training photos, so its scores "
                "would be too high. Take them out of the test set."
            )
        return False


def _refuse_starters_photos(name: str, labelled: list[tuple[str, str]]) -> None:
    """By name too, since it learnt from reduced copies."""
    origin = starter_origin()
    stems, photos = set(origin.photos), set(origin.fingerprints)
    if any(Path(f).stem in stems or p in photos for f, p in labelled):
        raise InputError(
            f"{name}: the starter model learnt from these photos of VRD, so it and models "
            "fine-tuned from it must not be scored on them. Predict on the folder of pictures."
        )


def _refuse_starters_labels(name: str, labelled: list[tuple[str, str]]) -> None:
    stems = set(starter_origin().labels)
    if any(Path(file).stem in stems for file, _ in labelled):
        raise InputError(
            f"{name}: has photos of VRD's training set, whose labels this model started from, so "
            "it must not be scored on them. Train with MODEL.RELATION.SEEDING.PRETRAINED_PRIOR "
            "False, and from no starter."
        )
