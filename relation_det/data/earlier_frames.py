"""For a loader that shuffles frames: those before each, from which a model gets its video state."""

from collections.abc import Sequence

from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.sampler import find_clips

# With two, a state has been made both with and without a past, as it is in a whole video.
EARLIER_FRAMES = 2


class EarlierFrames:
    def __init__(self, datasets: Sequence[RelationDataset]) -> None:
        self._before = {
            self._key(dataset.records[at]): dataset.records[
                max(clip.start, at - EARLIER_FRAMES) : at
            ]
            for dataset in datasets
            for clip in find_clips(dataset.records)
            for at in clip[1:]
        }

    @staticmethod
    def _key(record: Record) -> tuple:
        return record["file_name"], record.get("video_id"), record.get("frame_id")

    def __call__(self, record: Record) -> list[Record]:
        """Oldest first."""
        return self._before.get(self._key(record), [])
