"""The graphs that a model needs in its file, with their descriptions."""

import multiprocessing
import sys
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import onnx
import onnx_ir as ir
import torch

from relation_det.data.preprocessing import Preprocessing
from relation_det.export.packing import Part, store_in_float16
from relation_det.export.tracing import trace_model, trace_text_encoder
from relation_det.modeling import RelationModel
from relation_det.modeling.name_embedder import MOST_TOKENS, text_encoder
from relation_det.runtimes.onnx_file import (
    GIVEN_BOXES,
    OWN_BOXES,
    TEXT_ENCODER,
    ModelDescription,
    TextDescription,
)

type _Jobs = Mapping[str, Callable[[], Part]]


def trace_parts(model: RelationModel, for_boxes: RelationModel) -> dict[str, Part]:
    """`for_boxes` relates given boxes in the place of `model`, and may be the same."""
    jobs = {}
    if not model.network.needs_boxes:
        jobs[OWN_BOXES] = partial(_of_model, model, with_boxes=False)
    if for_boxes.network.takes_boxes:
        jobs[GIVEN_BOXES] = partial(_of_model, for_boxes, with_boxes=True)
    if for_boxes.reads_names and (encoder := for_boxes._names.encoder):
        jobs[TEXT_ENCODER] = partial(_of_text_encoder, encoder)
    # Tracing is Python, and keeps one core busy. CUDA does not survive a fork.
    may_fork = sys.platform == "linux" and not torch.cuda.is_available()
    if may_fork and len(jobs) > 1 and torch.get_num_threads() > 1:
        return _in_two_processes(jobs)
    return {name: job() for name, job in jobs.items()}


def _of_model(model: RelationModel, with_boxes: bool) -> Part:
    names = model._names.embeddings
    name_size = names.size * model.reads_names
    about = ModelDescription(
        Preprocessing.of_config(model.cfg),
        model.vocabulary,
        model.provenance,
        model.calibration,
        model.post_processor.options,
        model.state_shape,
        {name: one.astype(np.float32).tobytes() for name, one in names.known.items()},
        name_size,
    )
    return Part(trace_model(model, with_boxes, name_size), about)


def _of_text_encoder(source: str) -> Part:
    tokenizer, encoder = text_encoder(source)
    traced = trace_text_encoder(encoder)
    store_in_float16(traced.graph)
    return Part(traced, TextDescription(tokenizer.backend_tokenizer.to_str(), MOST_TOKENS))


def _in_two_processes(jobs: _Jobs) -> dict[str, Part]:
    """The first job here, and the others in a fork, which inherits the models and the imports."""
    first, *others = jobs
    with multiprocessing.get_context("fork").Pool(1, _start_helper, [jobs]) as helper:
        coming = helper.map_async(_serialized, others)
        parts = {first: jobs[first]()}
        for name, (model, about) in zip(others, coming.get(), strict=True):
            parts[name] = Part(ir.from_proto(onnx.load_from_string(model)), about)
    return parts


_helpers_jobs: dict[str, Callable[[], Part]] = {}


def _start_helper(jobs: _Jobs) -> None:
    torch.set_num_threads(1)  # OpenMP's threads stayed behind
    _helpers_jobs.update(jobs)


def _serialized(name: str) -> tuple[bytes, object]:
    model, about = _helpers_jobs[name]()
    return ir.to_proto(model).SerializeToString(), about
