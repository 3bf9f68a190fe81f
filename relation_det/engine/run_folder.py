"""The checkpoints in OUTPUT_DIR."""

import logging
import re
import zipfile
from pathlib import Path

from relation_det.metrics.errors import InputError
from relation_det.weights.checkpoint import Checkpoint, read_contents

logger = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: str, keep: int) -> None:
        self.path, self.keep = Path(path), keep
        self.final = self.path / "model_final.pth"
        self.best = self.path / "model_best.pth"

    def _numbered(self) -> dict[int, Path]:
        """The resumable checkpoints by their number of steps, oldest first."""
        named = (re.fullmatch(r"model_(\d+)\.pth", file.name) for file in self.path.glob("model_*"))
        return dict(sorted((int(match[1]), self.path / match[0]) for match in named if match))

    def require_unused(self) -> None:
        if earlier := [*self._numbered().values(), *filter(Path.exists, [self.best, self.final])]:
            raise InputError(
                f"{self.path} holds an earlier run's {earlier[-1].name}. "
                "Add --resume to go on with it, or choose another OUTPUT_DIR."
            )

    def save(self, checkpoint: Checkpoint, steps: int) -> Path:
        """Older checkpoints go only once this one is whole."""
        path = self.path / f"model_{steps:07d}.pth"
        try:
            checkpoint.save(path)
        except OSError as error:
            earlier = list(self._numbered().values())
            left = f"{earlier[-1].name} is intact: make room, and --resume." if earlier else ""
            raise InputError(f"{path} was not saved: {error} {left}") from None
        # Later numbers are damaged files that a resumed run passed over.
        for old in [file for n, file in self._numbered().items() if n <= steps][: -self.keep]:
            old.unlink()
        return path

    def newest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole; None if the run has none yet."""
        files = list(self._numbered().values())
        for file in reversed(files):
            try:
                _verify(file)
                return Checkpoint.from_contents(read_contents(file), str(file))
            except InputError as error:
                logger.warning("%s Trying the checkpoint before it.", error)
        if files or self.final.exists():
            raise InputError(
                f"{self.path} has no whole checkpoint to resume from. Choose another OUTPUT_DIR; "
                "MODEL.WEIGHTS can name a model to start from."
            )
        return None

    def remove_partial_files(self) -> None:
        """What a killed run was in the middle of writing."""
        for file in self.path.glob(".*.partial"):
            file.unlink()


def _verify(file: Path) -> None:
    """PyTorch writes checksums, but does not read them."""
    try:
        with zipfile.ZipFile(file) as archive:
            damaged = archive.testzip() is not None
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, RuntimeError):
        damaged = True
    if damaged:
        raise InputError(f"{file} is damaged.")
