"""`relation-det convert`: any dataset to scene-graph JSON, at no loss to the user's files."""

import logging
import re
from pathlib import Path

from relation_det.data.catalog import annotation_file, collector_paused, load_dataset
from relation_det.data.dataset import RelationDataset
from relation_det.data.writer import write_scene_graph
from relation_det.metrics.errors import InputError

logger = logging.getLogger(__name__)


def convert_dataset(name_or_path: str, output: Path) -> RelationDataset:
    """Replaces an earlier conversion at `output`, but no other file."""
    if output.suffix.lower() != ".json":
        raise InputError(f"{output} is not a JSON file's name. End --output with .json.")
    source = annotation_file(name_or_path)
    if output.is_file():
        if source and output.samefile(source):
            raise InputError(f"{output} is the input. Choose another --output.")
        if not _is_replaceable(output):
            raise InputError(
                f"{output} exists and is not ours. Move it, or choose another --output."
            )
    with collector_paused():
        dataset = load_dataset(name_or_path)
        write_scene_graph(dataset, output)
    if unknown := sum(not record["width"] for record in dataset.records):
        logger.warning(
            "%d pictures are missing and the annotations give no sizes, so their size is written "
            "as 0. It is filled in when the file is read with the pictures in place.",
            unknown,
        )
    return dataset


def _is_replaceable(path: Path) -> bool:
    """Empty, or ending just as the writer ends a file."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 100, 0))
        end = file.read()
    return not end or bool(re.search(rb'\],"protocol":"[\w-]+"\}\Z', end))
