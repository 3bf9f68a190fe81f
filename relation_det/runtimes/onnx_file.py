"""Our ONNX file, as it is read.

Its main graph is for other people's programs (docs/export.md). The predictor runs its *parts*:
further graphs, which stop before post-processing, take given boxes, or embed class names. They
stand in `training_info`, the one place where ONNX lets a graph share the main graph's weights, and
which runtimes pass over. A part's `doc_string` is its `Header`, as JSON.

The file is walked field by field, since parsing it would copy all its weights three times.
"""

import mmap
from collections.abc import Iterator
from typing import Any, NamedTuple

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
_TENSOR_NAME, _RAW_DATA, _EXTERNAL_DATA, _DATA_LOCATION = 8, 9, 13, 14  # of a tensor
_ALGORITHM, _KEY, _VALUE = 2, 1, 2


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


class PartModel(NamedTuple):
    """A part as an ONNX model of its own."""

    versions: bytes
    graph: memoryview
    weights: list[memoryview]  # the shared initializers

    def whole(self) -> bytes:
        return self._with([_field(_INITIALIZER, tensor) for tensor in self.weights])

    def split(self) -> tuple[bytes, dict[str, memoryview]]:
        """With each weight as external data, and those data by their locations."""
        stubs, data = [], {}
        for tensor in self.weights:
            name = _first(tensor, _TENSOR_NAME)
            data[str(name, "utf-8")] = _first(tensor, _RAW_DATA)
            fields = [whole for number, _, whole in _fields(tensor) if number != _RAW_DATA]
            location = _field(_EXTERNAL_DATA, _field(_KEY, b"location"), _field(_VALUE, name))
            stubs.append(_field(_INITIALIZER, *fields, location, bytes([_DATA_LOCATION << 3, 1])))
        return self._with(stubs), data

    def _with(self, initializers: list[bytes]) -> bytes:
        return self.versions + _field(_GRAPH, self.graph, *initializers)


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

    def read[About](self, part: str, kind: type[About]) -> tuple[About, PartModel]:
        """A part's description, and its graph."""
        try:
            graph = self._parts[part]
            header = msgspec.json.decode(_first(graph, _DOC_STRING), type=Header[msgspec.Raw])
            if header.version == VERSION:
                about = msgspec.json.decode(header.about, type=kind)
                return about, self._model_of(graph, set(header.shared_weights))
        except (ValueError, IndexError):
            raise self.damaged() from None
        raise InputError(f"{self.path}: is from a later release. Upgrade relation_det.")

    def _model_of(self, graph: memoryview, shared: set[str]) -> PartModel:
        tensors = _all(_first(self._model, _GRAPH), _INITIALIZER)
        weights = [one for one in tensors if str(_first(one, _TENSOR_NAME), "utf-8") in shared]
        versions = [whole for at, _, whole in _fields(self._model) if at in (_IR_VERSION, _OPSETS)]
        return PartModel(b"".join(versions), graph, weights)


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


def _field(number: int, *pieces: bytes | memoryview) -> bytes:
    return b"".join([_varint(number << 3 | 2), _varint(sum(map(len, pieces))), *pieces])


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
