"""Our ONNX file, as it is read.

Its main graph is for other people's programs (docs/export.md). The predictor runs its *parts*:
further graphs, which stop before post-processing, take given boxes, or embed class names. They
stand in `training_info`, the one place where ONNX lets a graph share the main graph's weights, and
which runtimes pass over. A part's `doc_string` is its `Header`, as JSON.

The file is walked field by field, since parsing it would copy all its weights twice more.
"""

import mmap
from collections.abc import Iterator
from typing import Any

import msgspec

from relation_det.data.preprocessing import Preprocessing
from relation_det.data.vocabulary import Vocabulary
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.weights.provenance import Provenance

VERSION = 1
OWN_BOXES, GIVEN_BOXES, TEXT_ENCODER = "own_boxes", "given_boxes", "text_encoder"

# Field numbers from onnx.proto.
_IR_VERSION, _GRAPH, _OPSETS, _TRAINING_INFO = 1, 7, 8, 20  # of a model
_NAME, _INITIALIZER, _DOC_STRING = 2, 5, 10  # of a graph
_ALGORITHM, _TENSOR_NAME = 2, 8


class Header[About](msgspec.Struct):
    version: int
    shared_weights: list[str]  # the main graph's initializers that this part reads
    about: About


class ModelDescription(msgspec.Struct):
    preprocessing: Preprocessing
    vocabulary: Vocabulary
    provenance: Provenance
    calibration: dict[str, Any]
    post_processor: dict[str, Any]  # its arguments
    state_shape: tuple[int, int] | None
    name_embeddings: dict[str, bytes]  # float32; empty for a model that reads no names
    name_size: int


class TextDescription(msgspec.Struct):
    tokenizer: str  # as the `tokenizers` library writes it
    tokens: int  # a name is cut or padded to so many


class OnnxFile:
    def __init__(self, path: str) -> None:
        self.path = path
        if not user_path(path).is_file():
            raise InputError(f"{path}: no such model.")
        try:
            with user_path(path).open("rb") as file:
                self._model = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            graphs = [_first(one, _ALGORITHM) for one in _all(self._model, _TRAINING_INFO)]
            self._parts = {str(_first(graph, _NAME), "utf-8"): graph for graph in graphs}
        except (ValueError, IndexError):
            raise self.damaged() from None
        if not self._parts.keys() & {OWN_BOXES, GIVEN_BOXES}:
            raise InputError(
                f"{path}: lacks the parts that the predictor runs. It is from an earlier release, "
                "or another tool has changed it. Write it again with `relation-det export`."
            )

    def __contains__(self, part: str) -> bool:
        return part in self._parts

    def damaged(self) -> InputError:
        return InputError(f"{self.path}: is damaged, cut off, or not ONNX. Copy it again.")

    def read[About](self, part: str, kind: type[About]) -> tuple[About, bytes]:
        """A part's description, and its graph as an ONNX model of its own."""
        try:
            graph = self._parts[part]
            header = msgspec.json.decode(_first(graph, _DOC_STRING), type=Header[msgspec.Raw])
            if header.version == VERSION:
                about = msgspec.json.decode(header.about, type=kind)
                return about, self._model_of(graph, set(header.shared_weights))
        except (ValueError, IndexError):
            raise self.damaged() from None
        raise InputError(f"{self.path}: is from a later release. Upgrade relation_det.")

    def _model_of(self, graph: memoryview, shared: set[str]) -> bytes:
        pieces = [graph] + [
            whole
            for number, value, whole in _fields(_first(self._model, _GRAPH))
            if number == _INITIALIZER and str(_first(value, _TENSOR_NAME), "utf-8") in shared
        ]
        versions = [whole for at, _, whole in _fields(self._model) if at in (_IR_VERSION, _OPSETS)]
        start = _varint(_GRAPH << 3 | 2) + _varint(sum(map(len, pieces)))
        return b"".join([*versions, start, *pieces])


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number; its value, if that has a length; and the whole of it, with its tag."""
    at = 0

    def number() -> int:
        nonlocal at
        value = 0
        for shift in range(0, 70, 7):
            byte, at = message[at], at + 1
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError

    while (start := at) < len(message):
        field, kind = divmod(number(), 8)
        value = number()
        length = value if kind == 2 else 0
        if kind not in (0, 2) or (at := at + length) > len(message):
            raise ValueError
        yield field, message[at - length : at], message[start:at]


def _all(message: memoryview, field: int) -> Iterator[memoryview]:
    return (value for number, value, _ in _fields(message) if number == field)


def _first(message: memoryview, field: int) -> memoryview:
    return next(_all(message, field), message[:0])


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
