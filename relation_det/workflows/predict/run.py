"""The loop: one thread reads, this one runs the model, and another draws and writes."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from relation_det.inference.alerts import check_duration
from relation_det.inference.inputs import Inputs, Source
from relation_det.inference.prediction import Prediction
from relation_det.postprocess.graph_builder import Threshold
from relation_det.postprocess.row_maker import RowMaker
from relation_det.postprocess.rules import Rule
from relation_det.utils.errors import InputError
from relation_det.utils.files import path_scrubber, printable
from relation_det.utils.output_folder import OutputFolder
from relation_det.workflows.predict import data_files, page_files
from relation_det.workflows.predict.results import Results, Summary

if TYPE_CHECKING:
    from relation_det.inference.predictor import Predictor

tqdm.set_lock(threading.RLock())  # its own lock starts a second Python, to clean up after it


def predict(
    predictor: "Predictor",
    sources: Sequence[Source | int] | Inputs,
    output: Source,
    *,
    pictures: bool = True,
    attention: bool = False,
    label_studio: bool = False,
    boxes: Source | None = None,
    alerts: str | Sequence[str] = (),
    alert_seconds: float = 0.0,
) -> Summary:
    """Write predictions and graphs into the folder `output`; with `pictures`, `index.html` too.

    `alerts` are rules for `SceneGraph.find`, which in a video must hold for `alert_seconds`.
    Unreadable files are skipped. On Ctrl-C or an error, what was finished is written first.
    Live video runs until then, and gets no pictures.
    """
    check_duration(alert_seconds)
    inputs = sources if isinstance(sources, Inputs) else predictor.find_inputs(sources, boxes)
    predictor = predictor.for_inputs(inputs)
    dataset, name = inputs.dataset, inputs.dataset_name
    given = inputs.class_names is not None or predictor.detector is not None
    runtime = predictor.runtime(for_boxes=given)
    runtime.require_mode(given)
    threshold, pictures = predictor.threshold(given), pictures and not inputs.is_live
    is_training_set = any(
        runtime.provenance.is_training_set(name, one)
        for one in (inputs.whole_dataset, dataset)
        if one and any(record["relations"] for record in one.records)
    )
    data_names = data_files.planned(inputs, label_studio, bool(alerts))
    page_names = page_files.planned(inputs.clips, attention) if pictures else []
    folder = OutputFolder(output)
    folder.require_free(data_names + page_names, inputs.files())
    row_maker = RowMaker(runtime.vocabulary, dataset, name, given)
    main_file = "index.html" if pictures else "" if inputs.is_live else "predictions.json"
    summary = Summary(folder.path / main_file)
    notes: list[str] = []
    scrub = path_scrubber([*inputs.files(), Path(name).absolute()])

    def note(text: str) -> None:
        notes.append(scrub(text))
        tqdm.write(text, file=sys.stderr)

    def skip(error: InputError) -> None:
        if inputs.is_live:
            tqdm.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {error}", file=sys.stderr)
            if results:
                submit(results.close)
        else:
            summary.skipped.append(printable(str(error)))
            note(f"Skipped: {summary.skipped[-1]}")

    results: Results | None = None
    if threshold.meaning:
        tqdm.write(threshold.meaning, file=sys.stderr)
    for text in [*inputs.notes, *row_maker.notes]:
        note(text)
    if is_training_set:
        note("The model was trained on these photos: any score on them is a training score.")
    total = 0 if inputs.is_live else sum(clip.count_frames(predictor.fps) for clip in inputs.clips)
    predictions = iter(_with_progress(predictor.run(inputs.clips, skip), total))
    # Earlier results stay until there is something to put in their place.
    if (first := next(predictions, None)) is None:
        raise InputError(f"no input could be read, so {folder.path} is left as it was.")
    texts = [alerts] if isinstance(alerts, str) else alerts
    rules = list(dict.fromkeys(map(first.graph.rule, texts)))
    for text in _warnings_of(rules, threshold):
        note(text)
    with ExitStack() as stack:
        stack.enter_context(folder.claimed())
        ours = {*data_files.NAMES, *page_files.NAMES}
        folder.remove(lambda name: name.partition("/")[0] in ours)
        page = None
        if pictures:
            page = page_files.PageFiles(folder, inputs, threshold, predictor.fps, notes)
            stack.enter_context(closing(page))
        data = data_files.DataFiles(folder, inputs, row_maker, data_names)
        stack.enter_context(closing(data))
        results = Results(summary, row_maker, data, page, rules, alert_seconds)
        stack.enter_context(closing(results))
        try:
            with _in_background() as submit:
                for each in chain([first], predictions):
                    wants_maps = pictures and attention and each.graph and not each.clip.is_video
                    picture = each.frame.rgb, each.frame.detections
                    submit(results.add, each, predictor.attention(*picture) if wants_maps else None)
        except BaseException:
            done = f"{summary.photos + summary.frames}{f' of {total}' * bool(total)} frames"
            note(f"Stopped{' early,' * (not inputs.is_live)} after {done}.")
            raise
    return summary


def _warnings_of(rules: list[Rule], threshold: Threshold) -> Iterator[str]:
    """Rules that the threshold decides, whatever the pictures show."""
    curves = threshold.curves if threshold.measure == "precision" else None
    for rule in rules:
        if curves and (most := curves.precision(rule.predicate, 1)) < threshold.least:
            yield (
                f"{rule.predicate!r} reaches a precision of only {most:.2f}, so the rule '{rule}' "
                f"will {'always' if rule.negated else 'never'} hold. Lower --precision."
            )


def _with_progress(predictions: Iterator[Prediction], total: int) -> Iterable[Prediction]:
    seconds = 0.1 if sys.stderr.isatty() else 10  # a log file keeps every update
    return tqdm(predictions, total=total, unit="frame", mininterval=seconds, disable=total <= 1)


@contextmanager
def _in_background() -> Iterator[Callable[..., None]]:
    """Gives `submit(work, *arguments)`, which runs in a thread, one call at a time. Ctrl-C reaches
    only the main thread, so a frame is written whole or not at all."""
    pending: list[Future] = []

    def wait() -> None:
        while pending:
            pending.pop().result()

    def submit(work: Callable[..., None], *arguments: Any) -> None:
        wait()
        pending.append(thread.submit(work, *arguments))

    with ThreadPoolExecutor(1) as thread:
        yield submit
        wait()
