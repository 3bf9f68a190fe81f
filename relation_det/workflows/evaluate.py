"""`relation-det evaluate`: find the ground truth, score, and write the details."""

from pathlib import Path
from typing import Any

import msgspec

from relation_det.data.json_kinds import json_kind
from relation_det.metrics import PROTOCOLS, InputError, analyze
from relation_det.metrics.ground_truth import GroundTruth, read_ground_truth
from relation_det.metrics.predictions import has_names, read_predictions
from relation_det.metrics.shifted_ids import refuse_shifted_ids
from relation_det.utils.files import user_path
from relation_det.utils.json_text import json_text
from relation_det.utils.output_folder import output_file

_FOR_THE_SCENE_GRAPH_READER = "scene graph", "pictures", "predictions", "empty"


def evaluate_files(
    protocol: str | None,
    ground_truth: str,
    predictions: Path,
    output: Path | None = None,
    baseline: Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """`metrics.analyze`, for ground truth in any format; also written to `output`."""
    report_file = None if output is None else output_file(output)
    truth, has_own_ids = _load_truth(ground_truth)
    if not (protocol := protocol or truth.protocol):
        raise InputError(f"{truth.name} names no protocol. Add --protocol: {', '.join(PROTOCOLS)}.")
    for file in () if has_own_ids else filter(None, (predictions, baseline)):
        if not has_names(text := json_text(file)):
            refuse_shifted_ids(truth, read_predictions(text, truth), text.name)
    report = analyze(protocol, truth, predictions, baseline=baseline, **options)
    if report_file:
        folder, name = report_file
        folder.write(name, msgspec.json.format(msgspec.json.encode(report)) + b"\n")
    return report


def _load_truth(name_or_path: str) -> tuple[GroundTruth, bool]:
    """Also whether its class ids are its own."""
    path = user_path(name_or_path)
    is_json = path.suffix.lower() == ".json" or (path.is_file() and not path.suffix)
    # The scene-graph reader needs no library, and explains broken and swapped files best.
    if is_json and json_kind(text := json_text(path)) in _FOR_THE_SCENE_GRAPH_READER:
        return read_ground_truth(text), True
    from relation_det.data.catalog import load_dataset
    from relation_det.data.writer import to_scene_graph

    dataset = load_dataset(name_or_path)
    return read_ground_truth(json_text(to_scene_graph(dataset), name_or_path)), dataset.has_own_ids
