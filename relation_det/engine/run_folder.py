"""The files in OUTPUT_DIR."""

import logging
import re
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relation_det.utils.errors import InputError
from relation_det.utils.output_folder import LEDGER, OutputFolder
from relation_det.weights.checkpoint import Checkpoint, read_contents

logger = logging.getLogger(__name__)
FINAL, BEST, CONFIG = "model_final.pth", "model_best.pth", "config.yaml"
LOGS = "log.txt", "metrics.json"


class RunFolder:
    def __init__(self, path: str, keep: int) -> None:
        self.files, self.keep = OutputFolder(path, "OUTPUT_DIR"), keep
        self.path = self.files.path
        self._models_at_start = self._models()
        self._damaged: list[Path] = []

    def _numbered(self) -> dict[int, Path]:
        """The resumable checkpoints by their number of steps, oldest first."""
        named = (re.fullmatch(r"model_(\d+)\.pth", file.name) for file in self.path.glob("model_*"))
        return dict(sorted((int(match[1]), self.path / match[0]) for match in named if match))

    def _models(self) -> list[Path]:
        finished = self.path / BEST, self.path / FINAL
        return [*self._numbered().values(), *filter(Path.exists, finished)]

    def require_unused(self) -> None:
        if earlier := self._models():
            raise InputError(
                f"{self.path} holds an earlier run's {earlier[-1].name}. "
                "Add --resume to go on with it, or choose another OUTPUT_DIR."
            )

    def require_free(self) -> None:
        damaged = {file.name for file in self._damaged if self.files.has_written(file.name)}
        later = [file.name for file in self._damaged if file.name not in damaged]
        self.files.require_free([CONFIG, *LOGS, BEST, FINAL, *later])

    @contextmanager
    def claimed(self, config: str) -> Iterator[None]:
        """Keeps other runs out, and writes config.yaml."""
        with self.files.claimed():
            if self._models() != self._models_at_start:
                raise InputError(f"another run has saved a model in {self.path} meanwhile.")
            self.require_free()
            for file in self._damaged:
                _set_aside(file, "damaged")
            self.files.write(CONFIG, config.encode())
            self._record_logs()
            try:
                yield
            finally:
                self._record_logs()

    def _record_logs(self) -> None:
        for name in LOGS:
            self.files.adopt(name, is_log=True)

    def save(self, checkpoint: Checkpoint, name: str) -> Path:
        with self.files.open(name) as file:
            checkpoint.write(file, self.path / name)
        return self.path / name

    def save_numbered(self, checkpoint: Checkpoint, steps: int) -> Path:
        """Older checkpoints go only once this one is whole."""
        name = f"model_{steps:07d}.pth"
        try:
            self.save(checkpoint, name)
        except OSError as error:
            earlier = list(self._numbered().values())
            left = f"{earlier[-1].name} is intact: make room, and --resume." if earlier else ""
            raise InputError(f"{self.path / name} was not saved: {error} {left}") from None
        self._record_logs()
        old = [file.name for file in self._numbered().values()][: -self.keep]
        self.files.remove(old.__contains__)
        return self.path / name

    def newest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole; None if the run has none yet."""
        files = list(self._numbered().values())
        for file in reversed(files):
            try:
                _verify(file)
                checkpoint = Checkpoint.from_contents(read_contents(file), str(file))
                if not checkpoint.training:
                    raise InputError(f"{file} holds no optimiser.")
                return checkpoint
            except InputError as error:
                self._damaged.append(file)
                logger.warning("%s Trying the checkpoint before it.", error)
        if files or (self.path / FINAL).exists():
            raise InputError(
                f"{self.path} has no whole checkpoint to resume from. Choose another OUTPUT_DIR; "
                "MODEL.WEIGHTS can name a model to start from."
            )
        return None

    def migrate(self) -> None:
        """Takes over a run from before runs listed their files. Call it once a model there has
        opened as ours. Files that may since have been edited are kept under another name."""
        if self.files.has_written(CONFIG) or not (self.path / CONFIG).exists():
            return
        for name in LOGS:
            self.files.adopt(name, is_log=True)
        for file in self._models():
            self.files.adopt(file.name)
        for file in self.path.glob("inference/**/predictions.json"):
            if not file.with_name(LEDGER).exists():
                _set_aside(file, "earlier")
        config = (self.path / CONFIG).read_bytes()
        _set_aside(self.path / CONFIG, "earlier")
        self.files.write(CONFIG, config)


def _set_aside(file: Path, label: str) -> None:
    kept = file.with_name(f"{file.name}.{label}")
    file.rename(kept.with_name(f"{kept.name}.{uuid.uuid4().hex[:8]}") if kept.exists() else kept)


def _verify(file: Path) -> None:
    """PyTorch writes checksums, but does not read them."""
    try:
        with zipfile.ZipFile(file) as archive:
            damaged = archive.testzip() is not None
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, RuntimeError):
        damaged = True
    if damaged:
        raise InputError(f"{file} is damaged.")
