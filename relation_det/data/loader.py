"""Data loaders for training and scoring."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetFromList
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from relation_det.data.dataset import Record, RelationDataset
from relation_det.data.mapper import RelationMapper, Sample, given_boxes, prepare_record
from relation_det.data.sampler import BatchSlotSampler, Draw, find_clips, share_of_clips
from relation_det.utils.errors import InputError


class _Samples(Dataset):
    """Returns a user's mistake instead of raising it, which a worker would bury in a traceback."""

    def __init__(self, make: Callable[[Any], Sample]) -> None:
        self.make = make

    def __getitem__(self, key: Any) -> Sample | InputError:
        try:
            return self.make(key)
        except InputError as error:
            return error


def _leave_stopping_to_the_trainer(worker: int) -> None:
    """Ctrl-C and schedulers signal every process, but the trainer has yet to finish its step."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_obey_only_the_parent, daemon=True).start()


def _obey_only_the_parent() -> None:
    """An exiting program sends its workers SIGTERM, and waits for them."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(0)


class SampleLoader:
    """Yields lists of samples."""

    def __init__(self, make: Callable[[Any], Sample], batches: Any, workers: int) -> None:
        self._loader = DataLoader(
            _Samples(make),
            batch_sampler=batches,
            num_workers=workers,
            collate_fn=list,
            pin_memory=torch.cuda.is_available(),
            # From Python 3.14 on, the default would copy the records, and run the caller's script.
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            worker_init_fn=_leave_stopping_to_the_trainer,
            generator=torch.Generator(),  # or starting to load would advance the global one
        )

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Generator[list[Sample], None, None]:
        for batch in self._loader:
            for sample in batch:
                if isinstance(sample, InputError):
                    raise sample
            yield batch


def _shared_records(records: Sequence[Record]) -> DatasetFromList:
    """One buffer, which workers share without copying."""
    return DatasetFromList(list(records), copy=False, serialize=True)


def _training_sample(
    records: DatasetFromList, mapper: RelationMapper, may_flip: np.ndarray, draw: Draw
) -> Sample:
    np.random.seed(draw.seed)
    sample = mapper(records[draw.record], bool(may_flip[draw.clip]))
    return sample | {"starts_clip": draw.starts_clip}


def build_train_loader(
    cfg: CfgNode,
    datasets: Sequence[RelationDataset],
    mapper: RelationMapper,
    temporal: bool,
    first_step: int = 0,
) -> SampleLoader:
    """This process's slots of each batch. A model with no state sees frames as photos."""
    records: list[Record] = []
    clips: list[range] = []
    for dataset in datasets:
        singles = [range(index, index + 1) for index in range(len(dataset.records))]
        own = find_clips(dataset.records) if temporal else singles
        clips += [range(clip.start + len(records), clip.stop + len(records)) for clip in own]
        records += dataset.records
    firsts = [records[clip.start] for clip in clips]
    grouped = cfg.DATALOADER.ASPECT_RATIO_GROUPING
    groups = [
        int(grouped and first["width"] >= first["height"]) if first.get("has_photo", True) else -1
        for first in firsts
    ]
    may_flip = np.array([mapper.can_flip(records[clip.start : clip.stop]) for clip in clips])
    slots = slice(comm.get_rank(), None, comm.get_world_size())
    sampler = BatchSlotSampler(clips, groups, cfg.SOLVER.IMS_PER_BATCH, cfg.SEED, first_step, slots)
    make = partial(_training_sample, _shared_records(records), mapper, may_flip)
    return SampleLoader(make, sampler, cfg.DATALOADER.NUM_WORKERS)


def _test_sample(
    prepare: Callable[[Record], Sample],
    records: DatasetFromList,
    names: list[str] | None,
    index: int,
) -> Sample:
    record = records[index]
    return prepare(record) | given_boxes(record, names)


def build_test_loader(
    cfg: CfgNode,
    dataset: RelationDataset,
    prepare: Callable[[Record], Sample] | None = None,
    with_boxes: bool = False,
) -> SampleLoader:
    """This process's whole videos and photos, in order, one frame at a time.

    A given `prepare` may run the model, so it is not sent to workers.
    """
    workers = 0 if prepare else cfg.DATALOADER.NUM_WORKERS
    share = share_of_clips(find_clips(dataset.records), comm.get_rank(), comm.get_world_size())
    prepare = prepare or partial(prepare_record, cfg)
    make = partial(
        _test_sample,
        prepare,
        _shared_records(dataset.records),
        dataset.thing_classes if with_boxes else None,
    )
    return SampleLoader(make, [[index] for index in share], workers)
