"""`relation-det evaluate`: find the ground truth, score, and write the details."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from relation_det.data.source import Source
from relation_det.metrics import PROTOCOLS, InputError, analyze
from relation_det.metrics.ground_truth import GroundTruth, read_ground_truth
from relation_det.metrics.predictions import concatenate, has_names, json_parts
from relation_det.metrics.protocols import find_protocol, mode_name
from relation_det.metrics.shifted_ids import refuse_shifted_ids
from relation_det.metrics.tables import TABLE_FORMATS, modes_table, report_text
from relation_det.utils.files import user_path
from relation_det.utils.json_text import json_text
from relation_det.utils.output_folder import OutputFolder, output_file

_PLOT_SUFFIXES = ".png", ".svg", ".pdf"
Reports = dict[str, dict[str, Any]]  # by mode


def evaluate_files(
    protocol: str | None,
    ground_truth: str,
    predictions: Sequence[Path],
    modes: Sequence[str],
    *,
    output: Path | None = None,
    table: Path | None = None,
    plot: Path | None = None,
    baseline: Path | None = None,
    **details: Any,
) -> Reports:
    """`metrics.analyze` of each file in its mode, for ground truth in any format."""
    modes = [mode_name(mode) for mode in modes]
    if not len(predictions) == len(modes) == len(set(modes)):
        raise InputError(
            f"--predictions names {len(predictions)} files, and --mode {', '.join(modes)}. Give "
            "each file a mode of its own, in the same order."
        )
    if len(modes) > 1 and (plot or baseline):
        raise InputError("--plot and --baseline take one mode at a time. Give one --mode.")
    files = _files_to_write(output, table, plot)
    truth, has_own_ids = _load_truth(ground_truth)
    if not (protocol := protocol or truth.protocol):
        raise InputError(f"{truth.name} names no protocol. Add --protocol: {', '.join(PROTOCOLS)}.")
    for mode in modes:
        find_protocol(protocol, mode)
    for file in () if has_own_ids else filter(None, (*predictions, baseline)):
        if not has_names(text := json_text(file)):
            columns = concatenate([part.predictions for part in json_parts(text, truth)])
            refuse_shifted_ids(truth, columns, text.name)
    reports = {
        mode: analyze(protocol, truth, file, mode, baseline=baseline, **details)
        for mode, file in zip(modes, predictions, strict=True)
    }
    for (folder, name), content in files:
        folder.write(name, content(reports))
    return reports


def flat_metrics(reports: Reports) -> dict[str, float]:
    """With several modes, each name starts with its mode."""
    return {
        f"{mode}/{name}" if len(reports) > 1 else name: value
        for mode, metrics in _metrics(reports).items()
        for name, value in metrics.items()
    }


def summary(reports: Reports, details_only: bool) -> str:
    first, *others = reports.values()
    has_details = first.keys() > {"protocol", "mode", "metrics"}
    texts = list(map(report_text, reports.values())) if has_details else []
    if others and not details_only:
        table = modes_table({mode: report["metrics"] for mode, report in reports.items()})
        texts.append(f"Protocol {first['protocol']}, in percent\n{table}")
    return "\n\n".join(texts) if texts or details_only else report_text(first)


def _metrics(reports: Reports) -> dict[str, dict[str, float]]:
    return {
        mode: report["metrics"] | report.get("precision", {}).get("metrics", {})
        for mode, report in reports.items()
    }


def _files_to_write(
    output: Path | None, table: Path | None, plot: Path | None
) -> list[tuple[tuple[OutputFolder, str], Callable[[Reports], bytes]]]:
    """Each one's place and what makes its content. Whatever can fail does so before scoring."""
    contents: dict[Path, Callable[[Reports], bytes]] = {}
    if output:
        contents[output] = _as_json
    if table:
        format = TABLE_FORMATS[_suffix(table, TABLE_FORMATS, "--table")]
        contents[table] = lambda reports: (
            modes_table(_metrics(reports), format).rstrip() + "\n"
        ).encode()
    if plot:
        from relation_det.visualization.precision_plot import precision_plot

        draw = partial(precision_plot, format=_suffix(plot, _PLOT_SUFFIXES, "--plot")[1:])
        contents[plot] = lambda reports: draw(next(iter(reports.values()))["precision"])
    if len(contents) < sum(map(bool, (output, table, plot))):
        raise InputError(f"{output} is named twice. Give --output a file of its own.")
    return [(output_file(path), content) for path, content in contents.items()]


def _suffix(path: Path, known: Collection[str], option: str) -> str:
    if path.suffix.lower() not in known:
        raise InputError(
            f"{path} is in no format that {option} writes. End it with {', '.join(known)}."
        )
    return path.suffix.lower()


def _as_json(reports: Reports) -> bytes:
    """The report; or with several modes, each one's under its name."""
    content = reports if len(reports) > 1 else next(iter(reports.values()))
    return msgspec.json.format(msgspec.json.encode(content)) + b"\n"


def _load_truth(name_or_path: str) -> tuple[GroundTruth, bool]:
    """Also whether its class ids are its own."""
    file = Source(user_path(name_or_path))
    # The scene-graph reader needs no library, and explains broken and swapped files best.
    if file.path.suffix.lower() in (".json", "") and (
        file.is_coco or file.holds_predictions or file.is_empty
    ):
        return read_ground_truth(file.text), True
    from relation_det.data.catalog import load_dataset
    from relation_det.data.writer import to_scene_graph

    dataset = load_dataset(name_or_path)
    return read_ground_truth(json_text(to_scene_graph(dataset), name_or_path)), dataset.has_own_ids
