"""Running an exported file, with neither PyTorch nor Detectron2."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from relation_det.data.box_inputs import NameEmbeddings, box_inputs
from relation_det.postprocess.post_processor import Candidates, DetectorOutput, PostProcessor
from relation_det.runtimes.engines import Arrays, Session, open_session
from relation_det.runtimes.onnx_file import (
    GIVEN_BOXES,
    OWN_BOXES,
    TEXT_ENCODER,
    ModelDescription,
    OnnxFile,
    PartModel,
    TextDescription,
)
from relation_det.runtimes.runtime import Request, RuntimeOptions
from relation_det.structures import Relations, require_mode
from relation_det.utils.errors import InputError

LEAST_BOXES = 2  # fewer are padded


class ExportedRuntime:
    """One part of a file: for given boxes or for the model's own, as far as it has the choice."""

    device = "cpu"

    def __init__(self, weights: str, options: RuntimeOptions, for_boxes: bool) -> None:
        if options.compile or options.device not in (None, "cpu"):
            raise InputError(
                f"{weights}: an exported model runs on the CPU, as it is. For --device or "
                "--compile, give the checkpoint."
            )
        self._file = file = OnnxFile(weights)
        self._takes_boxes = GIVEN_BOXES in file and (for_boxes or OWN_BOXES not in file)
        about, model = file.read(GIVEN_BOXES if self._takes_boxes else OWN_BOXES, ModelDescription)
        self._run = self._opened(model)
        self.preprocessing, self.vocabulary = about.preprocessing, about.vocabulary
        self.provenance, self.calibration = about.provenance, about.calibration
        self._post_processor = PostProcessor(about.vocabulary, **about.post_processor)
        self._state_shape, self._names = about.state_shape, None
        if about.name_size:
            self._names = NameEmbeddings(
                about.name_size, self._encode if TEXT_ENCODER in file else None
            )
            for name, values in about.name_embeddings.items():
                self._names.known[name] = np.frombuffer(values, np.float32)

    def require_mode(self, has_boxes: bool) -> None:
        require_mode(self._file.path, has_boxes, self._takes_boxes, self._takes_boxes)

    def __call__(self, requests: Sequence[Request]) -> list[tuple[Relations, Any]]:
        return [self._one(request) for request in requests]

    def attention(self, request: Request) -> dict[str, Any]:
        raise InputError(f"{self._file.path}: holds no attention maps. Give the checkpoint.")

    def _one(self, request: Request) -> tuple[Relations, Any]:
        self.require_mode(request.given is not None)
        outputs = self._run(self._inputs(request))
        candidates, detector = (_fields_of(kind, outputs) for kind in (Candidates, DetectorOutput))
        relations, _ = self._post_processor(candidates, request.size, request.given, detector)
        return relations, outputs.get("next_state")

    def _inputs(self, request: Request) -> Arrays:
        pixels, size, given, state = request
        inputs = {"image": pixels}
        if self._state_shape:
            inputs["state"] = np.zeros(self._state_shape, np.float32) if state is None else state
        if given is not None:
            fields = box_inputs(given, size, self.vocabulary.thing_classes, self._names)._asdict()
            padding = 0, max(LEAST_BOXES - len(given), 0)
            for name, values in (fields | {"mask": np.ones(len(given), bool)}).items():
                inputs[name] = np.pad(values, [padding, (0, 0)][: values.ndim])
        return inputs

    def _encode(self, name: str) -> np.ndarray:
        tokenizer, run = self._text_encoder
        tokens = tokenizer.encode(name)
        inputs = {"tokens": tokens.ids, "mask": tokens.attention_mask}
        return run({name: np.array([row], np.int64) for name, row in inputs.items()})["embedding"]

    @cached_property
    def _text_encoder(self) -> tuple[Any, Session]:
        from tokenizers import Tokenizer

        about, model = self._file.read(TEXT_ENCODER, TextDescription)
        tokenizer = Tokenizer.from_str(about.tokenizer)
        tokenizer.enable_truncation(about.tokens)
        tokenizer.enable_padding(length=about.tokens)
        return tokenizer, self._opened(model)

    def _opened(self, model: PartModel) -> Session:
        try:
            return open_session(model)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # the engines' errors have no other class in common
            raise self._file.damaged() from error


def output_names(kind: Any) -> list[str]:
    """Of a part's outputs that make up one of the post-processor's arguments."""
    return [f"{kind.__name__}.{field}" for field in kind._fields]


def _fields_of(kind: Any, outputs: Arrays) -> Any:
    found = [outputs[name] for name in output_names(kind) if name in outputs]
    return kind(*found) if found else None
