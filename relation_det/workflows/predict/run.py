"""The loop: one thread reads, this one runs the model, and another draws and writes."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from relation_det.inference.graph import SceneGraph
from relation_det.inference.inputs import Inputs, Source, find_inputs, printable
from relation_det.inference.output_folder import OutputFolder
from relation_det.inference.predictor import Prediction, Predictor
from relation_det.metrics.errors import InputError
from relation_det.weights.starter import refuse_scoring_on_its_photos
from relation_det.workflows.predict import data_files, page_files
from relation_det.workflows.predict.scoring import RowMaker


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
            "skipped file": len(self.skipped),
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
) -> Summary:
    """Write predictions and graphs into the folder `output`; with `pictures`, `index.html` too.

    Unreadable files are skipped. On Ctrl-C or an error, what was finished is written first.
    """
    inputs = sources if isinstance(sources, Inputs) else find_inputs(sources)
    if inputs.dataset:
        weights = predictor.model.cfg.MODEL.WEIGHTS
        refuse_scoring_on_its_photos(weights, inputs.dataset, inputs.dataset_name)
    planned = data_files.planned(inputs.clips, label_studio)
    planned += page_files.planned(inputs.clips, attention) if pictures else []
    folder = OutputFolder(output, planned, inputs.files())
    row_maker = RowMaker(predictor.vocabulary, inputs.dataset)
    summary = Summary(folder.path / ("index.html" if pictures else "predictions.json"))
    notes: list[str] = []

    def note(text: str) -> None:
        notes.append(text)
        tqdm.write(text, file=sys.stderr)

    def skip(error: InputError) -> None:
        summary.skipped.append(printable(str(error)))
        note(f"Skipped: {summary.skipped[-1]}")

    def write(prediction: Prediction, maps: dict[str, Any] | None) -> None:
        record = prediction.frame.record
        image_id = record["image_id"] if record else summary.photos + summary.frames + 1
        rows = row_maker.rows(prediction.pairs, image_id)
        data.add(prediction, image_id, rows)
        if pictures:
            page.add(prediction, rows, maps)
        summary.frames += prediction.clip.is_video
        summary.photos += not prediction.clip.is_video
        summary.last_graph = prediction.graph

    for text in row_maker.notes:
        note(text)
    total = sum(clip.count_frames(predictor.fps) for clip in inputs.clips)
    folder.clear([*data_files.NAMES, *page_files.NAMES])
    with ExitStack() as stack:
        if pictures:
            page = page_files.PageFiles(folder, inputs, predictor, notes)
            stack.enter_context(closing(page))
        data = data_files.DataFiles(folder, inputs.clips, row_maker, label_studio)
        stack.enter_context(closing(data))
        try:
            with _in_background(write) as submit:
                predictions = predictor.run(inputs.clips, skip)
                for each in _with_progress(predictions, total):
                    wants_maps = pictures and attention and each.graph and not each.clip.is_video
                    submit(each, predictor.attention(each.frame.rgb) if wants_maps else None)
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
