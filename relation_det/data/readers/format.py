"""How a module of this package declares a format: it sets `FORMAT`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from relation_det.data.dataset import Problem, RelationDataset
from relation_det.data.source import Source
from relation_det.utils.errors import InputError


class Layout(NamedTuple):
    """Where a benchmark's files lie under $DETECTRON2_DATASETS."""

    folders: tuple[str, ...]  # the documented name; then what archives and other code bases make
    contents: tuple[str, ...]  # lines, for the user

    @property
    def tree(self) -> str:
        return "\n  ".join([f"{self.folders[0]}/", *self.contents])

    def look_for(self, root: Path, *names: str) -> Path | None:
        paths = (root / folder / name for name in names for folder in self.folders)
        return next(filter(Path.is_file, paths), None)

    def find(self, root: Path, *names: str) -> Path:
        """The first of these files that is there."""
        if found := self.look_for(root, *names):
            return found
        raise InputError(
            f"{self.folders[0]}/{names[0]} was not found under {root}. Set DETECTRON2_DATASETS to "
            f"a folder that holds:\n{self.tree}"
        )


@dataclass(frozen=True)
class Format:
    title: str  # in the list of what we read
    recognises: Callable[[Source], object]  # true of no other format's files
    read: Callable[[Source], RelationDataset]
    suffixes: tuple[str, ...] = (".json",)  # by which `predict` tells its files from pictures
    # Built-in datasets: a name, and a function from $DETECTRON2_DATASETS to the dataset.
    names: Mapping[str, Callable[[Path], RelationDataset]] = field(default_factory=dict)
    layout: Layout | None = None


def one_split(
    path: Path, test: RelationDataset, has_training: bool, training_name: str
) -> RelationDataset:
    """The test split of a file, which must not be mistaken for all that the file holds."""
    if not has_training:
        return test
    message = (
        f"{path.name} holds both splits, and its path means the test split. "
        f"Train on {training_name}."
    )
    return replace(test, problems=[Problem("test split only", message, fatal=True), *test.problems])
