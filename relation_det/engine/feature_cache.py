"""A frozen backbone's output, computed once for each picture and kept on disk."""

import hashlib
import logging
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from detectron2.config import CfgNode
from torch import Tensor

from relation_det.data.dataset import Record
from relation_det.data.mapper import Sample, prepare_record, without_labels
from relation_det.data.pictures import source_file
from relation_det.modeling import RelationModel
from relation_det.modeling.hardware import mixed_precision_type, without_tf32
from relation_det.modeling.layers.tokens import DetrOutput, FrozenOutput
from relation_det.utils.files import atomic_write

logger = logging.getLogger(__name__)
# Raise it when the backbone's code changes what it computes.
CACHE_VERSION = 3
BLANK_GRID = 4  # cells across the stand-in for a photo that is not read


class FeatureCache:
    """An entry's name is a hash of all that went into it, so a stale one is never found.

    Past the size limit, entries that this run has not used make room. If there are none, the rest
    of the pictures are computed each time.
    """

    def __init__(self, cfg: CfgNode, model: RelationModel) -> None:
        self.cfg, self.model = cfg, model
        keys, inputs = cfg.MODEL.RELATION.TRUNK, cfg.INPUT
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.folder = Path(keys.CACHE_DIR or home / "relation_det").expanduser() / "trunk_features"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings = [CACHE_VERSION, inputs.MIN_SIZE_TEST, inputs.MAX_SIZE_TEST, inputs.FORMAT]
        self._dtype = mixed_precision_type(model.device) if cfg.SOLVER.AMP.ENABLED else None
        settings += [cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD, self._dtype]
        settings.append(repr(model.backbone))  # strides and dilations, which no weight shows
        self._recipe = hashlib.sha256(repr(settings).encode())
        for weights in model.backbone.state_dict().values():
            self._recipe.update(weights.cpu().contiguous().numpy())
        entries = {file: file.stat() for file in self.folder.glob("[0-9a-f]" * 64 + ".safetensors")}
        oldest_first = sorted(entries, key=lambda file: entries[file].st_mtime)
        self._unused = {file: entries[file].st_size for file in oldest_first}
        self._room = int(keys.CACHE_GIGABYTES * 1e9) - sum(self._unused.values())

    def _entry(self, record: Record) -> Path:
        source = Path(source_file(record)).resolve()
        status = source.stat()
        # The time of change, unlike that of modification, survives no copy and no `touch`.
        picture = [source, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        picture += [record.get("apply_exif", True), "video_file" in record and record["frame_id"]]
        key = self._recipe.copy()
        key.update(repr(picture).encode())
        return self.folder / f"{key.hexdigest()}.safetensors"

    def fill(self, records: list[Record]) -> None:
        """Computes what is missing while there is room, and logs the time left."""
        entries = {
            self._entry(record): record for record in records if record.get("has_photo", True)
        }
        self._unused = {file: size for file, size in self._unused.items() if file not in entries}
        missing = [entry for entry in entries if not entry.exists()]
        start = logged = time.monotonic()
        for done, entry in enumerate(missing, start=1):
            self(entries[entry])
            if not entry.exists():
                logger.warning("The cache is full. Raise MODEL.RELATION.TRUNK.CACHE_GIGABYTES.")
                return
            if (now := time.monotonic()) - logged > 20 or done == 1:
                left, logged = (now - start) / done * (len(missing) - done) / 60, now
                logger.info("Caching features: %d of %d, %.1f min left", done, len(missing), left)

    def __call__(self, record: Record) -> FrozenOutput:
        """On the CPU, with the features in float16."""
        if not record.get("has_photo", True):
            return self._blank()
        entry = self._entry(record)
        self._unused.pop(entry, None)
        with suppress(OSError, safetensors.SafetensorError):
            stored = safetensors.torch.load(entry.read_bytes())
            if "checksum" in stored and stored.pop("checksum").equal(_checksum(stored)):
                entry.touch()
                return _from_stored(stored)
        precision = torch.autocast(self.model.device.type, self._dtype, bool(self._dtype))
        with torch.no_grad(), without_tf32(), precision:
            output = self.model.run_frozen(prepare_record(self.cfg, record)["image"])
        maps = {name: one for name, one in output._asdict().items() if isinstance(one, Tensor)}
        stored = {name: one.permute(1, 2, 0).half() for name, one in maps.items()}
        stored |= output.detr._asdict() if output.detr else {}
        stored = {name: value.cpu().contiguous() for name, value in stored.items()}
        self._write(entry, safetensors.torch.save(stored | {"checksum": _checksum(stored)}))
        return _from_stored(stored)

    def _blank(self) -> FrozenOutput:
        backbone = self.model.backbone
        side = BLANK_GRID * backbone.thumbnail_cells
        thumbnail = torch.zeros(3, side, side) if side else None
        return FrozenOutput(torch.zeros(backbone.channels, BLANK_GRID, BLANK_GRID), None, thumbnail)

    def sample(self, record: Record) -> Sample:
        """The model's input for scoring a record."""
        return without_labels(record) | {"frozen": self(record)}

    def _write(self, entry: Path, data: bytes) -> None:
        while self._room < len(data) and self._unused:
            oldest = next(iter(self._unused))
            self._room += self._unused.pop(oldest)
            oldest.unlink(missing_ok=True)
        if self._room >= len(data):
            with atomic_write(entry) as file:
                file.write(data)
            self._room -= len(data)


def _checksum(stored: dict[str, torch.Tensor]) -> torch.Tensor:
    return torch.tensor([zlib.crc32(stored[name].numpy()) for name in sorted(stored)])


def _from_stored(stored: dict[str, torch.Tensor]) -> FrozenOutput:
    """Maps lie on disk with their channels last, as they do in memory."""
    detr = DetrOutput(*(stored[name] for name in DetrOutput._fields)) if "boxes" in stored else None
    maps = {name: stored[name].permute(2, 0, 1) for name in FrozenOutput._fields if name in stored}
    return FrozenOutput(**maps, detr=detr)
