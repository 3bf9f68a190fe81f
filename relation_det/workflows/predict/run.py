"""The loop: one thread reads, this one runs the model, and another draws and writes."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from relation_det.inference.inputs import Inputs, Source
from relation_det.inference.predictor import Prediction, Predictor
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.row_maker import RowMaker
from relation_det.utils.errors import InputError
from relation_det.utils.files import path_scrubber, printable
from relation_det.utils.output_folder import OutputFolder
from relation_det.workflows.predict import data_files, page_files


@dataclass
class Summary:
    main_file: Path  # the page, or else the predictions
    photos: int = 0
    frames: int = 0
    last_graph: SceneGraph | None = None
    # Why each unreadable file was skipped.
    skipped: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {
            "photo": self.photos,
            "video frame": self.frames,
            "skipped or damaged file": len(self.skipped),
        }
        done = ", ".join(f"{n} {name}{'s' * (n > 1)}" for name, n in counts.items() if n)
        graph = f"{self.last_graph}\n" if (self.photos, self.frames) == (1, 0) else ""
        return f"{graph}{done}: see {printable(self.main_file)}"


def predict(
    predictor: Predictor,
    sources: Sequence[Source] | Inputs,
    output: Source,
    *,
    pictures: bool = True,
    attention: bool = False,
    label_studio: bool = False,
    boxes: Source | None = None,
) -> Summary:
    """Write predictions and graphs into the folder `output`; with `pictures`, `index.html` too.

    Unreadable files are skipped. On Ctrl-C or an error, what was finished is written first.
    """
    inputs = sources if isinstance(sources, Inputs) else predictor.find_inputs(sources, boxes)
    dataset, name = inputs.dataset, inputs.dataset_name
    given = inputs.class_names is not None or predictor.detector is not None
    runtime = predictor.runtime(for_boxes=given)
    runtime.model.require_mode(given)
    is_training_set = any(
        runtime.provenance.is_training_set(name, one)
        for one in (inputs.whole_dataset, dataset)
        if one and any(record["relations"] for record in one.records)
    )
    planned = data_files.planned(inputs.clips, label_studio)
    planned += page_files.planned(inputs.clips, attention) if pictures else []
    folder = OutputFolder(output)
    folder.require_free(planned, inputs.files())
    row_maker = RowMaker(runtime.vocabulary, dataset, name, given)
    summary = Summary(folder.path / ("index.html" if pictures else "predictions.json"))
    notes: list[str] = []
    scrub = path_scrubber([*inputs.files(), Path(name).absolute()])

    def note(text: str) -> None:
        notes.append(scrub(text))
        tqdm.write(text, file=sys.stderr)

    def skip(error: InputError) -> None:
        summary.skipped.append(printable(str(error)))
        note(f"Skipped: {summary.skipped[-1]}")

    def write(prediction: Prediction, maps: dict[str, Any] | None) -> None:
        record = prediction.frame.record
        image_id = record["image_id"] if record else summary.photos + summary.frames + 1
        rows = row_maker.rows(
            prediction.relations, image_id, prediction.clip.is_video and not record
        )
        data.add(prediction, image_id, rows)
        if pictures:
            page.add(prediction, rows, maps)
        summary.frames += prediction.clip.is_video
        summary.photos += not prediction.clip.is_video
        summary.last_graph = prediction.graph

    for text in [*inputs.notes, *row_maker.notes]:
        note(text)
    if is_training_set:
        note("The model was trained on these photos: any score on them is a training score.")
    total = sum(clip.count_frames(predictor.fps) for clip in inputs.clips)
    predictions = iter(_with_progress(predictor.run(inputs.clips, skip), total))
    # Earlier results stay until there is something to put in their place.
    if (first := next(predictions, None)) is None:
        raise InputError(f"no input could be read, so {folder.path} is left as it was.")
    with ExitStack() as stack:
        stack.enter_context(folder.claimed())
        ours = {*data_files.NAMES, *page_files.NAMES}
        folder.remove(lambda name: name.partition("/")[0] in ours)
        if pictures:
            page = page_files.PageFiles(folder, inputs, runtime.graphs, predictor.fps, notes)
            stack.enter_context(closing(page))
        data = data_files.DataFiles(folder, inputs.clips, row_maker, label_studio)
        stack.enter_context(closing(data))
        try:
            with _in_background(write) as submit:
                for each in chain([first], predictions):
                    wants_maps = pictures and attention and each.graph and not each.clip.is_video
                    picture = each.frame.rgb, each.frame.detections
                    submit(each, predictor.attention(*picture) if wants_maps else None)
        except BaseException:
            note(f"Stopped early, after {summary.photos + summary.frames} of {total} frames.")
            raise
    return summary


def _with_progress(predictions: Iterator[Prediction], total: int) -> Iterable[Prediction]:
    seconds = 0.1 if sys.stderr.isatty() else 10  # a log file keeps every update
    return tqdm(predictions, total=total, unit="frame", mininterval=seconds, disable=total == 1)


@contextmanager
def _in_background(work: Callable[..., None]) -> Iterator[Callable[..., None]]:
    """Calls `work` in a thread, one call at a time. Ctrl-C reaches only the main thread, so a
    frame is written whole or not at all."""
    pending: list[Future] = []

    def wait() -> None:
        while pending:
            pending.pop().result()

    def submit(*arguments: Any) -> None:
        wait()
        pending.append(thread.submit(work, *arguments))

    with ThreadPoolExecutor(1) as thread:
        yield submit
        wait()
