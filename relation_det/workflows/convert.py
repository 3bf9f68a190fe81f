"""`relation-det convert`: any dataset to scene-graph JSON, at no loss to the user's files."""

import logging
from pathlib import Path

from relation_det.data.catalog import annotation_file, load_dataset
from relation_det.data.dataset import RelationDataset
from relation_det.data.writer import encode_scene_graph
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.utils.memory import collector_paused
from relation_det.utils.output_folder import output_file

logger = logging.getLogger(__name__)


def convert_dataset(name_or_path: str, output: Path) -> RelationDataset:
    """Replaces an earlier conversion at `output` if it is unchanged, and no other file."""
    if output.suffix.lower() != ".json":
        raise InputError(f"{output} is not a JSON file's name. End --output with .json.")
    source, output = annotation_file(name_or_path), user_path(output)
    if source and output.is_file() and output.samefile(source):
        raise InputError(f"{output} is the input. Choose another --output.")
    with collector_paused():
        dataset = load_dataset(name_or_path)
        data = encode_scene_graph(dataset, output.parent)
    if not (
        output.is_file() and output.stat().st_size == len(data) and output.read_bytes() == data
    ):
        folder, name = output_file(output)
        folder.write(name, data)
    if unknown := sum(not record["width"] for record in dataset.records):
        logger.warning(
            "%d pictures are missing and the annotations give no sizes, so their size is written "
            "as 0. It is filled in when the file is read with the pictures in place.",
            unknown,
        )
    return dataset
