"""A trained model as one ONNX or safetensors file."""

import copy
import json
import logging
import os
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relation_det.modeling import RelationModel, load_model
from relation_det.modeling.layers.deformable import DeformableAttention
from relation_det.modeling.layers.sampling import Shapes
from relation_det.structures import ROLES
from relation_det.utils.errors import InputError
from relation_det.utils.files import atomic_write, user_path

# No level of this picture has a side of 1, which the exporter would take for a constant.
TRACED_SIZE = (224, 288)
OUTPUTS = [f"{role}_{field}" for field in ("boxes", "classes", "scores") for role in ROLES]
OUTPUTS.append("predicate_scores")


def export(weights: str | os.PathLike | None, output: str | os.PathLike) -> None:
    """The format follows the output's extension."""
    output = user_path(output)
    if output.suffix.lower() not in (".onnx", ".safetensors"):
        raise InputError(f"{output}: the name must end in .onnx or .safetensors.")
    if os.path.lexists(output):
        raise InputError(f"{output}: exists already. Remove it, or choose another name.")
    model = load_model(weights, "cpu")
    if output.suffix.lower() == ".onnx":
        if model.network.needs_boxes:
            raise InputError(
                f"{weights}: a model for given boxes can be written only as safetensors."
            )
        export_onnx(model, output)
    else:
        model.checkpoint().save(output)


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

    def forward(self, image: Tensor, state: Tensor | None = None) -> tuple[Tensor, ...]:
        outputs = self.model.run_network(
            [{"image": image.permute(2, 0, 1).float(), "state": state}]
        )
        (boxes, classes, scores, pairs, predicates), _ = self.model.post_processor.rank(
            self.model.readout(outputs, 0), xp=torch
        )
        ends = [field[rows] for field in (boxes, classes, scores) for rows in pairs.unbind(1)]
        return (*ends, predicates) if state is None else (*ends, predicates, outputs["state"][0])


def export_onnx(model: RelationModel, output: Path) -> None:
    """Inputs: `image` (height, width, 3) in uint8, and a temporal model's `state`. Outputs:
    `OUTPUTS` for that picture, and `next_state`."""
    inputs = {"image": torch.zeros(*TRACED_SIZE, 3, dtype=torch.uint8)}
    outputs = list(OUTPUTS)
    if model.state_shape is not None:
        inputs["state"] = torch.zeros(model.state_shape)
        outputs.append("next_state")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about the exporter's own insides
        program = torch.onnx.export(
            _OnePicture(model).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=[{0: "height", 1: "width"}, None][: len(inputs)],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update({key: json.dumps(v) for key, v in _metadata(model).items()})
    with atomic_write(output) as file:
        file.write(program.model_proto.SerializeToString())


def _metadata(model: RelationModel) -> dict[str, object]:
    vocabulary, inputs = model.vocabulary, model.cfg.INPUT
    return {
        "thing_classes": vocabulary.thing_classes,
        "predicate_classes": vocabulary.predicate_classes,
        "reversed_predicates": vocabulary.reversed_predicates,
        "preprocessing": {
            "channel_order": inputs.FORMAT,
            "short_side": inputs.MIN_SIZE_TEST,
            "longest_side": inputs.MAX_SIZE_TEST,
        },
    }
