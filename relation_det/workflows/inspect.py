"""`relation-det inspect`: read a dataset leniently, check it, and write a page with samples."""

import json
import os
import random
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from relation_det.data.catalog import annotation_file, load_dataset
from relation_det.data.dataset import Problem, Record, RelationDataset
from relation_det.data.formats import read_annotation_file
from relation_det.data.pictures import read_frame, read_pixels, source_file
from relation_det.data.problems import find_problems
from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.utils.errors import InputError
from relation_det.utils.files import path_scrubber, relative_path
from relation_det.utils.memory import collector_paused
from relation_det.utils.output_folder import OutputFolder
from relation_det.workflows.inspect_summary import Summary, summarise

MAX_SAMPLES = 1000
LISTED_OF_A_KIND = 100
PAGE, DETAILS = "inspection.html", "inspection.json"


def inspect_dataset(
    name_or_path: str, output: Path | None = None, samples: int = 12, decode: bool = False
) -> Summary:
    """See `summarise`. With `output`, writes it there as a page and as JSON, with samples."""
    if not 0 <= samples <= MAX_SAMPLES:
        raise InputError(f"--samples is {samples}. Give a number from 0 to {MAX_SAMPLES}.")
    path = annotation_file(name_or_path)
    with collector_paused():
        if path is None:
            dataset = load_dataset(name_or_path)
        else:
            dataset = read_annotation_file(path, skip_dangling=True)
    problems = find_problems(dataset, "pixels" if decode else "headers")
    scrub = path_scrubber([*map(source_file, dataset.records), path or ""])
    problems = [problem._replace(message=scrub(problem.message)) for problem in problems]
    summary = summarise(relative_path(name_or_path), dataset, problems)
    if output is not None:
        with (folder := OutputFolder(output)).claimed():
            _write(folder, summary, dataset, problems, samples, [path] if path else [])
    return summary


def _write(
    folder: OutputFolder,
    summary: Summary,
    dataset: RelationDataset,
    problems: list[Problem],
    samples: int,
    inputs: list[Path],
) -> None:
    import jinja2

    from relation_det.visualization.picture import draw_graph, encode_picture

    names = [f"sample_{number:02}.jpg" for number in range(1, samples + 1)]
    listed = _first_of_each_kind(problems)
    folder.require_free([PAGE, DETAILS, *names, *listed], inputs)
    folder.remove(lambda name: fnmatch(name, "sample_*.jpg") or fnmatch(name, "problems/*.jpg"))
    records = {record["image_id"]: record for record in dataset.records}
    shown: dict[str, list[tuple[str, str | None]]] = {}
    for name, problem in listed.items():
        picture = _picture_of(problem, records.get(problem.image_id))
        if picture is not None:
            folder.write(name, encode_picture(picture))
        shown.setdefault(problem.kind, []).append(
            (problem.message, None if picture is None else name)
        )

    drawn: list[tuple[str, str, SceneGraph]] = []
    for record in _in_sampling_order(dataset.records):
        if len(drawn) == samples:
            break
        try:
            picture = read_frame(record)
        except InputError:
            continue  # Among the problems already, or with --decode.
        graph, name = SceneGraph.from_record(record, dataset), names[len(drawn)]
        folder.write(name, encode_picture(draw_graph(picture, graph)))
        drawn.append((name, f"{record['image_id']}: {Path(record['file_name']).name}", graph))

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    page = pages.get_template("inspect.html").render(
        **summary, shown=shown, samples=drawn, details=DETAILS
    )
    folder.write(PAGE, page.encode(errors="replace"))
    folder.write(DETAILS, json.dumps(summary, indent=2).encode() + b"\n")


def _first_of_each_kind(problems: list[Problem]) -> dict[str, Problem]:
    """By the name of its picture."""
    counts: Counter[str] = Counter()
    listed: dict[str, Problem] = {}
    for problem in problems:
        counts[problem.kind] += 1
        if counts[problem.kind] <= LISTED_OF_A_KIND:
            listed[f"problems/{len(listed) + 1:03}.jpg"] = problem
    return listed


def _picture_of(problem: Problem, record: Record | None) -> np.ndarray | None:
    """With only what is at fault drawn; None if there is no picture that can be read."""
    from relation_det.visualization.picture import draw_graph

    if record is None:
        return None
    try:
        picture = read_pixels(record)
    except InputError:
        return None
    boxes = [(name, tuple(corners)) for name, corners in problem.boxes]
    entities = {box: Entity(at, *box) for at, box in enumerate(dict.fromkeys(boxes), start=1)}
    relations = []
    if problem.predicate is not None and len(boxes) == 2:
        relations.append(Relation(entities[boxes[0]], problem.predicate, entities[boxes[1]]))
    size = record["width"] or picture.shape[1], record["height"] or picture.shape[0]
    return draw_graph(picture, SceneGraph(*size, tuple(entities.values()), tuple(relations)))


def _in_sampling_order(records: list[Record]) -> Iterator[Record]:
    """The same shuffle each time, those with relations first, less the missing pictures."""
    shuffled = random.Random(0).sample(records, len(records))
    for record in sorted(shuffled, key=lambda record: not record["relations"]):
        if os.path.isfile(source_file(record)):  # noqa: PTH113
            yield record
