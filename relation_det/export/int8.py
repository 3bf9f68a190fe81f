"""Static int8 quantisation of an ONNX graph's large layers, as QuantizeLinear/DequantizeLinear."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from relation_det.runtimes.engines import Arrays, open_session
from relation_det.utils.int8 import grid_spanning, round_weights, smoothing_for

# Multiplications for a picture, below which converting a layer's input costs what int8 saves.
LEAST_WORK = 2e7


class _Range(NamedTuple):
    """Of a tensor, for each channel: the means over the pictures of each picture's own figures."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    size: np.ndarray  # one number


def quantize(model: ir.Model, examples: Sequence[Arrays]) -> None:
    """In place, for any model whose constants are folded. `examples` are its inputs by name.

    Layers that depend on an input that the examples lack stay in float32.
    """
    graph = model.graph
    layers = [node for node in _computable(graph, examples[0].keys()) if _is_layer(node)]
    axes = {_input(node, 0): _channel_axis(node) for node in layers}
    axes |= {value: 1 for node in layers if node.op_type == "Conv" for value in _results(node)}
    ranges = _measure(model, axes, examples)
    editor, products = _Editor(graph, ranges), defaultdict(list)
    for node in layers:
        seen = ranges[_input(node, 0)]
        if seen.size / len(seen.mean) * _weight(node).size < LEAST_WORK:
            continue
        if node.op_type == "Conv":
            editor.convolution(node)
        else:
            products[_input(node, 0)].append(node)
    for value, nodes in reversed(products.items()):  # a layer's readers go before it is replaced
        editor.products(value, nodes)
    editor.finish()
    ir.passes.Sequential(passes.RemoveUnusedNodesPass(), passes.NameFixPass())(model)


def _input(node: ir.Node, position: int) -> ir.Value:
    value = node.inputs[position]
    assert value is not None
    return value


def _constant(value: ir.Value) -> np.ndarray:
    assert value.const_value is not None
    return value.const_value.numpy()


def _computable(graph: ir.Graph, inputs: Collection[str]) -> list[ir.Node]:
    unknown, nodes = {value for value in graph.inputs if value.name not in inputs}, []
    for node in graph:
        if unknown.isdisjoint(node.inputs):
            nodes.append(node)
        else:
            unknown.update(node.outputs)
    return nodes


def _is_layer(node: ir.Node) -> bool:
    if node.op_type not in ("Conv", "MatMul", "Gemm"):
        return False
    plain = {"group": 1, "transA": 0, "alpha": 1, "beta": 1}
    if any(one.value != plain.get(name, one.value) for name, one in node.attributes.items()):
        return False
    if not all(one is None or one.is_initializer() for one in node.inputs[1:]):
        return False
    if node.op_type == "Conv":  # whose result has 8 bits too, so it must lead to further ones
        return _weight(node).ndim == 4 and bool(_results(node))
    return _weight(node).ndim == 2


def _channel_axis(node: ir.Node) -> int:
    return 1 if node.op_type == "Conv" else -1


def _weight(node: ir.Node) -> np.ndarray:
    """(outputs, inputs, ...)"""
    weight = _constant(_input(node, 1))
    is_transposed = node.attributes.get_int("transB")
    return weight if node.op_type == "Conv" or is_transposed else weight.T


def _bias(node: ir.Node) -> np.ndarray:
    return _constant(one) if len(node.inputs) > 2 and (one := node.inputs[2]) else np.zeros(1)


def _next(value: ir.Value, kind: str) -> ir.Node | None:
    """The value's only reader, if that is of this kind."""
    readers = value.consumers()
    return readers[0] if len(readers) == 1 and readers[0].op_type == kind else None


def _results(convolution: ir.Node) -> list[ir.Value]:
    """What must be int8 after it: its ReLU; or itself, and the ReLU of a shortcut added to it."""
    [result] = convolution.outputs
    if relu := _next(result, "Relu"):
        return [relu.outputs[0]]
    if (add := _next(result, "Add")) and (relu := _next(add.outputs[0], "Relu")):
        return [result, relu.outputs[0]]
    return []


def _measure(
    model: ir.Model, axes: dict[ir.Value, int], examples: Sequence[Arrays]
) -> dict[ir.Value, _Range]:
    """The reductions run inside a copy of the graph, which so holds few tensors at a time."""
    if not axes:
        return {}
    copy, tape = model.clone(), ir.tape.Tape()
    twins = ir.convenience.create_value_mapping(copy.graph)

    def ints(*values: int) -> ir.Value:
        return tape.op("Constant", [], {"value_ints": values})

    copy.graph.outputs.clear()
    for number, (value, axis) in enumerate(axes.items()):
        seen, others = twins[value.name or ""], ints(0, 2, 3) if axis == 1 else ints(0)
        seen = seen if axis == 1 else tape.op("Flatten", [seen], {"axis": -1})
        figures = [
            tape.op(f"Reduce{kind}", [seen, others], {"keepdims": 0})
            for kind in ("Min", "Max", "Mean")
        ]
        figures.append(tape.op("Cast", [tape.op("Size", [seen])], {"to": ir.DataType.FLOAT}))
        for field, figure in zip(_Range._fields, figures, strict=True):
            figure.name, figure.dtype = f"{field}:{number}", ir.DataType.FLOAT
        copy.graph.outputs.extend(figures)
    copy.graph.extend(tape.nodes)
    passes.RemoveUnusedNodesPass()(copy)
    copy.graph.inputs[:] = [one for one in copy.graph.inputs if one.uses()]
    run = open_session(ir.to_proto(copy).SerializeToString())
    found = list(map(run, examples))
    return {
        value: _Range(
            *(np.mean([one[f"{f}:{number}"] for one in found], 0) for f in _Range._fields)
        )
        for number, value in enumerate(axes)
    }


class _Editor:
    """Writes the patterns that ONNX Runtime and OpenVINO turn into int8 kernels."""

    def __init__(self, graph: ir.Graph, ranges: dict[ir.Value, _Range]) -> None:
        self._graph, self._ranges, self._tape = graph, ranges, ir.tape.Tape()
        self._maps: set[ir.Value] = set()  # the convolutions' inputs and results

    def convolution(self, node: ir.Node) -> None:
        self._maps |= {_input(node, 0), *_results(node)}
        seen, weight = self._ranges[_input(node, 0)], _weight(node)
        whole, steps = round_weights(weight)
        error = (whole * steps[:, None, None, None] - weight).sum((2, 3)) @ seen.mean
        bias_steps = steps * grid_spanning(seen.low, seen.high).step
        bias = np.round((_bias(node) - error) / bias_steps).clip(-(2**30), 2**30)
        node.resize_inputs(3)
        node.replace_input_with(1, self._dequantized(whole, steps, 0))
        node.replace_input_with(2, self._dequantized(bias.astype(np.int32), bias_steps, 0))

    def products(self, value: ir.Value, nodes: list[ir.Node]) -> None:
        """Of one value."""
        seen, op = self._ranges[value], self._tape.op
        scale = smoothing_for(seen.low, seen.high, list(map(_weight, nodes)))
        scaled = op("Mul", [value, self._constant(1 / scale)])
        rounded = self._through_uint8(scaled, seen.low / scale, seen.high / scale)
        for node in nodes:
            weight, result = _weight(node) * scale, node.outputs[0]
            whole, steps = round_weights(weight)
            bias = _bias(node) - (whole * steps[:, None] - weight) @ (seen.mean / scale)
            if add := _next(result, "Add"):
                [other] = [one for one in add.inputs if one is not result]
                if other and other.is_initializer() and _constant(other).ndim == 1:
                    bias, result = bias + _constant(other), add.outputs[0]
            product = op("MatMul", [rounded, self._dequantized(whole.T, steps, 1)])
            total = op("Add", [product, self._constant(bias)])
            total.name, total.type, total.shape = result.name, result.type, result.shape
            result.replace_all_uses_with(total, replace_graph_outputs=True)

    def finish(self) -> None:
        for value, seen in self._ranges.items():
            if value in self._maps:
                readers = value.uses()
                rounded = self._through_uint8(value, seen.low, seen.high)
                for node, position in readers:
                    node.replace_input_with(position, rounded)
        self._graph.extend(self._tape.nodes)
        self._graph.sort()

    def _constant(self, values: Any, dtype: Any = np.float32) -> ir.Value:
        name = f"int8.{len(self._graph.initializers)}"
        value = ir.val(name, const_value=ir.tensor(np.array(values, dtype, order="C")))
        self._graph.register_initializer(value)
        return value

    def _dequantized(self, whole: np.ndarray, steps: np.ndarray, axis: int) -> ir.Value:
        zeros = self._constant(np.zeros(len(steps)), whole.dtype)
        inputs = [self._constant(whole, whole.dtype), self._constant(steps), zeros]
        return self._tape.op("DequantizeLinear", inputs, {"axis": axis})

    def _through_uint8(self, value: ir.Value, low: np.ndarray, high: np.ndarray) -> ir.Value:
        step, zero = grid_spanning(low, high)
        grid = self._constant(step), self._constant(zero, np.uint8)
        whole = self._tape.op("QuantizeLinear", [value, *grid])
        return self._tape.op("DequantizeLinear", [whole, *grid])
