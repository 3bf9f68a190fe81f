"""`relation-det evaluate`: find the ground truth, score, and write the details."""

from pathlib import Path
from typing import Any

import msgspec

from relation_det.metrics import PROTOCOLS, InputError, analyze
from relation_det.metrics.files import JsonText, atomic_write, json_text
from relation_det.metrics.truth import Truth, read_truth


def evaluate_files(
    protocol: str | None,
    ground_truth: str,
    predictions: Path,
    output: Path | None = None,
    baseline: Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """`metrics.analyze`, for ground truth in any format; also written to `output`."""
    if output is not None and output.exists() and not _is_report(output):
        raise InputError(f"{output}: exists and is not an earlier report. Choose another --output.")
    truth = _load_truth(ground_truth)
    if not (protocol := protocol or truth.protocol):
        raise InputError(f"{truth.name} names no protocol. Add --protocol: {', '.join(PROTOCOLS)}.")
    report = analyze(protocol, truth, predictions, baseline=baseline, **options)
    if output is not None:
        with atomic_write(output) as file:
            file.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
    return report


def _is_report(path: Path) -> bool:
    """Only a report (or an empty file) is replaced: any other could be labels or predictions."""
    try:
        text = json_text(path)
        return (
            not text.data or {"protocol", "metrics"} <= text.decode(dict[str, msgspec.Raw]).keys()
        )
    except InputError:
        return False


def _load_truth(name_or_path: str) -> Truth:
    path = Path(name_or_path)
    is_json = path.suffix.lower() == ".json" or (path.is_file() and not path.suffix)
    if is_json and not _is_other_format(text := json_text(path)):
        return read_truth(text)
    from relation_det.data.catalog import load_dataset
    from relation_det.data.writer import to_scene_graph

    return read_truth(json_text(to_scene_graph(load_dataset(name_or_path)), name_or_path))


def _is_other_format(text: JsonText) -> bool:
    """False also for broken and swapped files, which the scene-graph reader explains best."""
    if b'"rel_categories"' in text.data or b'"predicate_scores"' in text.data:
        return False
    top = text.decode(dict[str, msgspec.Raw] | list[msgspec.Raw])
    return bool(top) and not (isinstance(top, dict) and "images" in top)
