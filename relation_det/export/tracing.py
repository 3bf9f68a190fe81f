"""From PyTorch modules to ONNX graphs, for pictures of any size and any number of boxes."""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir
import onnxscript.optimizer
import torch
import torch.nn.functional as F
from onnx_ir.passes import common as passes
from onnxscript import opset18 as op
from torch import Tensor, nn

from relation_det.modeling import RelationModel
from relation_det.modeling.boxes import from_corners
from relation_det.modeling.layers.deformable import DeformableAttention
from relation_det.modeling.layers.sampling import Shapes
from relation_det.modeling.name_embedder import MOST_TOKENS
from relation_det.modeling.networks.entities import GivenBoxes
from relation_det.runtimes.exported import output_names
from relation_det.structures import ROLES
from relation_det.utils.memory import collector_paused

# No level of this picture has a side of 1, which the exporter would take for a constant.
TRACED_SIZE, TRACED_BOXES = (224, 288), 13
OUTPUTS = [f"{role}_{field}" for field in ("boxes", "classes", "scores") for role in ROLES]
OUTPUTS.append("predicate_scores")
_LARGEST_CONSTANT = 2**28


def _sample_on_grids(values: Tensor, shapes: Shapes, cells: Tensor, weights: Tensor) -> Tensor:
    """`sample_levels` in ONNX's terms: it has GridSample, and no fast `embedding_bag`."""
    layout = (values.shape[2], len(shapes), -1)
    maps = values[0].permute(1, 2, 0).split([h * w for h, w in shapes], dim=-1)
    x, y = cells[0].unflatten(-1, layout).permute(1, 3, 2, 0, 4)  # (levels, heads, Q, points)
    weights = weights[0].unflatten(-1, layout).permute(2, 1, 0, 3)
    sums = []
    for level, (height, width) in enumerate(shapes):
        grid = torch.stack([x[level] / width, y[level] / height], -1) * 2 - 1
        samples = F.grid_sample(
            maps[level].unflatten(-1, (height, width)), grid, align_corners=False
        )
        sums.append((samples * weights[level, :, None]).sum(-1))
    return sum(sums[1:], sums[0]).flatten(0, 1).T[None]


class _OnePicture(nn.Module):
    def __init__(self, model: RelationModel) -> None:
        super().__init__()
        self.model = copy.deepcopy(model)
        for module in self.model.modules():
            if isinstance(module, DeformableAttention):
                module.sample = _sample_on_grids

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        model, given = self.model, None
        if "boxes" in inputs:
            fields = from_corners(inputs["boxes"]), inputs["classes"], inputs["names"]
            given = GivenBoxes(*(one[None] for one in (*fields, inputs["mask"])))
        image = inputs["image"].permute(2, 0, 1).float()
        outputs = model.run_network(
            [{"image": image, "state": inputs.get("state"), "detections": given}]
        )
        if given is None:
            candidates = model.readout(outputs, 0)
            named = self._ranked(candidates) | _named(model.readout.of_detector(outputs, 0))
        else:
            candidates, named = model.readout.of_given_boxes(outputs, 0), {}
        named |= _named(candidates)
        return named | ({"next_state": outputs["state"][0]} if "state" in inputs else {})

    def _ranked(self, candidates: Any) -> dict[str, Tensor]:
        ranked, _ = self.model.post_processor.rank(candidates, xp=torch)
        fields = ranked.boxes, ranked.classes, ranked.class_scores
        ends = [field[rows] for field in fields for rows in ranked.pairs.unbind(1)]
        return dict(zip(OUTPUTS, [*ends, ranked.predicate_scores], strict=True))


def _named(fields: Any) -> dict[str, Tensor]:
    if fields is None:
        return {}
    pairs = zip(output_names(type(fields)), fields, strict=True)
    return {name: one.clone() for name, one in pairs if one is not None}


def trace_model(model: RelationModel, with_boxes: bool, name_size: int) -> ir.Model:
    """Inputs: `image` (height, width, 3) in uint8; a temporal model's `state`; and `with_boxes`,
    the fields of `BoxInputs` and their `mask`.

    Outputs: the post-processor's arguments; `next_state`; and without boxes, `OUTPUTS`.
    """
    inputs = {"image": torch.zeros(*TRACED_SIZE, 3, dtype=torch.uint8)}
    axes = {"image": {0: "height", 1: "width"}}
    if model.state_shape is not None:
        inputs["state"] = torch.zeros(model.state_shape)
    if with_boxes:
        given = {
            "boxes": torch.tensor([[0.1, 0.2, 0.5, 0.7]] * TRACED_BOXES),
            "classes": torch.zeros(TRACED_BOXES, dtype=torch.long),
            "names": torch.ones(TRACED_BOXES, name_size),
            "mask": torch.ones(TRACED_BOXES, dtype=torch.bool),
        }
        inputs, axes = inputs | given, axes | {name: {0: "count"} for name in given}
    return _trace(_OnePicture(model), inputs, axes)


class _NameSum(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        tokens = self.encoder(inputs["tokens"], attention_mask=inputs["mask"]).last_hidden_state
        return {"embedding": (tokens * inputs["mask"][..., None])[0].sum(0)}


def trace_text_encoder(encoder: nn.Module) -> ir.Model:
    """From one name's `tokens` and their `mask`, (1, MOST_TOKENS), to its `embedding`."""
    inputs = {name: torch.ones(1, MOST_TOKENS, dtype=torch.long) for name in ("tokens", "mask")}
    return _trace(_NameSum(encoder), inputs, {})


def _remainder(values: Any, divisor: Any) -> Any:
    """The exporter's own takes no divisor that depends on a size."""
    divisor = op.CastLike(divisor, values)
    if values.dtype.is_integer():
        return op.Mod(values, divisor)
    return op.Sub(values, op.Mul(op.Floor(op.Div(values, divisor)), divisor))


def _trace(
    module: nn.Module, inputs: dict[str, Tensor], axes: Mapping[str, Mapping[int, str]]
) -> ir.Model:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), collector_paused(), torch.no_grad():
        warnings.simplefilter("ignore")  # they are about the exporter's own insides
        names = list(module.eval()(inputs))
        program = torch.onnx.export(
            module,
            kwargs={"inputs": inputs},
            input_names=list(inputs),
            output_names=names,
            dynamic_shapes={"inputs": {name: axes.get(name) for name in inputs}},
            dynamo=True,
            custom_translation_table={torch.ops.aten.remainder.Scalar: _remainder},
            optimize=False,
            verbose=False,
        )
        assert program is not None
        simplify(program.model)
    return program.model


def simplify(model: ir.Model) -> None:
    """Fold the constants. The exporter's own optimiser takes twenty times as long, in rewriting
    patterns that a runtime rewrites anyway."""
    passes.InlinePass()(model)
    limits = {"input_size_limit": _LARGEST_CONSTANT, "output_size_limit": _LARGEST_CONSTANT}
    onnxscript.optimizer.fold_constants(model, **limits)
    steps: Sequence[ir.passes.PassBase] = [
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
        passes.ClearMetadataAndDocStringPass(),  # stack traces, with this machine's paths
    ]
    ir.passes.Sequential(*steps)(model)
