"""Several graphs as one ONNX file, as `runtimes/onnx_file.py` reads it."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from relation_det.export.tracing import OUTPUTS
from relation_det.runtimes.onnx_file import GIVEN_BOXES, OWN_BOXES, VERSION, Header

_LEAST_SHARED = 64  # numbers; smaller constants stay with each graph


class Part(NamedTuple):
    model: ir.Model
    about: Any


def pack(parts: Mapping[str, Part]) -> bytes:
    for part in parts.values():
        _name_weights_by_content(part.model.graph)
    main = parts.get(OWN_BOXES) or parts[GIVEN_BOXES]
    public = {*OUTPUTS, "next_state"}
    file = ir.to_proto(_only(main.model, lambda name: name in public or OWN_BOXES not in parts))
    stored = {one.name for one in file.graph.initializer if one.name.startswith("#")}
    for name, (model, about) in parts.items():
        model = _only(model, lambda output: output not in OUTPUTS)
        shared = sorted(stored & model.graph.initializers.keys())
        for weight in shared:
            del model.graph.initializers[weight]
        graph = file.training_info.add().algorithm
        ir.serde.serialize_graph_into(graph, model.graph)
        graph.name, graph.doc_string = name, _as_json(Header(VERSION, shared, about))
        graph.ClearField("value_info")
    file.graph.ClearField("value_info")
    classes = "thing_classes", "predicate_classes", "reversed_predicates"
    metadata = {name: getattr(main.about.vocabulary, name) for name in classes}
    metadata["preprocessing"] = main.about.preprocessing
    onnx.helper.set_model_props(file, {key: _as_json(value) for key, value in metadata.items()})
    return file.SerializeToString()


def store_in_float16(graph: ir.Graph) -> None:
    """Its matrices, which become float32 again as the graph is loaded."""
    for weight in list(graph.initializers.values()):
        values = weight.const_value.numpy()  # type: ignore[union-attr]
        if values.dtype == np.float32 and values.ndim == 2:
            half = ir.val(f"{weight.name}.half", const_value=ir.tensor(values.astype(np.float16)))
            graph.register_initializer(half)
            graph.insert_before(graph[0], cast := ir.node("Cast", [half], {"to": weight.dtype}))
            weight.replace_all_uses_with(cast.outputs[0])


def _as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _only(model: ir.Model, is_wanted: Callable[[str], bool]) -> ir.Model:
    """A copy with these outputs, and what leads to them. The weights are not copied."""
    model = model.clone()
    model.graph.outputs[:] = [one for one in model.graph.outputs if is_wanted(one.name or "")]
    return passes.RemoveUnusedNodesPass()(model).model


def _name_weights_by_content(graph: ir.Graph) -> None:
    """So that graphs with the same backbone find it under the same names."""
    for weight in list(graph.initializers.values()):
        values = weight.const_value.numpy()  # type: ignore[union-attr]
        if values.size >= _LEAST_SHARED and not weight.is_graph_output():
            digest = hashlib.sha256(f"{values.dtype}{values.shape}".encode())
            digest.update(np.ascontiguousarray(values))
            name = f"#{digest.hexdigest()[:24]}"
            if name in graph.initializers:
                weight.replace_all_uses_with(graph.initializers[name])
            else:
                weight.name = name
