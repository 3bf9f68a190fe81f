"""One optimiser step, over any number of micro-batches and processes."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from relation_det.data.mapper import Sample
from relation_det.engine.optimizer import ClippedAdamW, parameter_names
from relation_det.modeling import RelationModel
from relation_det.modeling.hardware import mixed_precision_type
from relation_det.modeling.losses.targets import Totals
from relation_det.runtimes.video_states import VideoStates
from relation_det.utils.errors import InputError

CPU_MEGAPIXELS = 0.6
# A cautious guess for PST, the larger model, in float32.
GPU_MEGAPIXELS_PER_GIB = 0.12


class _MicroBatch(NamedTuple):
    pictures: list[str]
    losses: dict[str, Tensor]
    norm: Tensor  # of the whole step's gradient


class _LossesAndState(nn.Module):
    """DDP has to see the call that it synchronises."""

    def __init__(self, model: RelationModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Sequence[Sample], totals: Totals) -> Any:
        return self.model.losses_and_state(batch, totals)


def split_into_micro_batches(batch: Sequence[Sample], megapixels: float) -> list[list[int]]:
    """Positions in `batch`, pictures of like shape together, with few enough padded pixels."""
    sizes = [sample["instances"].image_size for sample in batch]
    micro_batches: list[list[int]] = [[]]
    for index in sorted(range(len(batch)), key=sizes.__getitem__):
        height, width = map(max, zip(*(sizes[i] for i in [*micro_batches[-1], index]), strict=True))
        if micro_batches[-1] and (len(micro_batches[-1]) + 1) * height * width > megapixels * 1e6:
            micro_batches.append([])
        micro_batches[-1].append(index)
    return micro_batches


class TrainingStep:
    """Losses are divided by counts of the whole batch, so splitting it changes nothing."""

    def __init__(self, cfg: CfgNode, model: RelationModel, optimizer: ClippedAdamW) -> None:
        self.model, self.optimizer = model, optimizer
        device = model.device
        self.module: Any = _LossesAndState(model)
        if comm.get_world_size() > 1:
            self.module = DistributedDataParallel(self.module, broadcast_buffers=False)
        self.dtype = mixed_precision_type(device) if cfg.SOLVER.AMP.ENABLED else None
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.megapixels = cfg.MODEL.RELATION.TRAIN.MEGAPIXELS_PER_PASS or _megapixels_for(device)
        self.states = VideoStates()  # they carry no gradient
        self._unread: list[list[_MicroBatch]] = []

    def __call__(self, batch: Sequence[Sample]) -> None:
        """Waits for the device only to match. Call `read_losses` before trusting the weights."""
        counts = comm.all_gather(self.model.criterion.targets.totals(batch))
        totals = Totals(*map(sum, zip(*counts, strict=True)))
        batch = self.states.attach(batch)
        self.optimizer.zero_grad()
        micro_batches = split_into_micro_batches(batch, self.megapixels)
        parts = [
            self._accumulate(batch, slots, totals, slots is micro_batches[-1])
            for slots in micro_batches
        ]
        self.scaler.step(self.optimizer)
        self.scaler.update()
        norm = self.optimizer.norm
        pictures = [[batch[slot]["file_name"] for slot in slots] for slots in micro_batches]
        self._unread.append([_MicroBatch(*one, norm) for one in zip(pictures, parts, strict=True)])

    def read_losses(self) -> list[dict[str, float]]:
        """The whole batch's losses in each step since the last call, on every process."""
        unread, self._unread = self._unread, []
        return [self._read_step(micro_batches) for micro_batches in unread]

    def _read_step(self, micro_batches: list[_MicroBatch]) -> dict[str, float]:
        own = [
            (one.pictures, torch.stack([*one.losses.values(), one.norm]).tolist())
            for one in micro_batches
        ]
        rows = [row for part in comm.all_gather(own) for row in part]
        # With float16, the scaler skips a step whose gradients overflow.
        checked = slice(-1 if self.scaler.is_enabled() else None)
        suspects = [
            name for names, row in rows for name in names if not math.isfinite(sum(row[checked]))
        ]
        if suspects:
            raise InputError(
                f"the loss or its gradient is not finite on {', '.join(suspects)}.\nThe last "
                "checkpoint is intact: lower SOLVER.BASE_LR and --resume, or check these pictures."
            )
        return {
            name: sum(row[i] for _, row in rows) for i, name in enumerate(micro_batches[0].losses)
        }

    def _accumulate(
        self, batch: Sequence[Sample], slots: list[int], totals: Totals, is_last: bool
    ) -> dict[str, Tensor]:
        ranks = comm.get_world_size()
        with self.module.no_sync() if ranks > 1 and not is_last else nullcontext():
            with torch.autocast(self.model.device.type, self.dtype, enabled=self.dtype is not None):
                losses, states = self.module([batch[slot] for slot in slots], totals)
            # DDP averages the processes' gradients, and we want their sum.
            self.scaler.scale(torch.stack(list(losses.values())).sum() * ranks).backward()
        self.states.keep(slots, states)
        return {name: loss.detach() for name, loss in losses.items()}

    def state_dict(self) -> dict[str, Any]:
        """Call it on every process. States are stored by their slot in the whole batch."""
        rank, ranks = comm.get_rank(), comm.get_world_size()
        own = {
            slot * ranks + rank: state.cpu().clone() for slot, state in self.states.by_slot.items()
        }
        return {
            "optimizer": self.optimizer.state_dict(),
            "parameters": parameter_names(self.optimizer, self.model),
            "scaler": self.scaler.state_dict(),
            "video_states": {slot: s for part in comm.all_gather(own) for slot, s in part.items()},
        }

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        """All but the optimiser, which `restore_optimizer` is for."""
        if stored["scaler"]:
            self.scaler.load_state_dict(stored["scaler"])
        rank, ranks = comm.get_rank(), comm.get_world_size()
        states = stored["video_states"].items()
        self.states.by_slot = {
            slot // ranks: state for slot, state in states if slot % ranks == rank
        }


def _megapixels_for(device: torch.device) -> float:
    if device.type != "cuda":
        return CPU_MEGAPIXELS
    return torch.cuda.get_device_properties(device).total_memory / 2**30 * GPU_MEGAPIXELS_PER_GIB
