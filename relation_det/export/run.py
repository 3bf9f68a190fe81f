"""What `relation-det export` does."""

import os
from collections.abc import Callable
from pathlib import Path

from relation_det.export.samples import Samples
from relation_det.runtimes.runtime import is_exported
from relation_det.utils.errors import InputError
from relation_det.utils.files import AnyPath, atomic_write, user_path
from relation_det.utils.memory import collector_paused
from relation_det.utils.torch_version import require_usable_torch
from relation_det.weights.names import STARTER, model_for_boxes


def export(
    weights: AnyPath | None,
    output: AnyPath,
    int8: AnyPath | None = None,
    report: Callable[[str], object] = print,
) -> None:
    """The format follows the output's extension. `int8` is a folder, video or dataset to calibrate
    on, and `report` is told what that cost."""
    weights, output = STARTER if weights is None else os.fspath(weights), user_path(output)
    if output.suffix.lower() not in (".onnx", ".safetensors"):
        raise InputError(f"{output}: the name must end in .onnx or .safetensors.")
    if os.path.lexists(output):
        raise InputError(f"{output}: exists already. Remove it, or choose another name.")
    if is_exported(weights):
        raise InputError(f"{weights}: is exported already. Give the checkpoint that it came from.")
    # Mistakes that need no model are reported before the seconds that PyTorch takes to load.
    samples = None if int8 is None else Samples(int8)
    require_usable_torch()
    write = _write_onnx if is_exported(str(output)) else _write_safetensors
    write(weights, output, samples)
    if samples:
        from relation_det.export.cost import cost_of_int8

        for line in cost_of_int8(weights, output, samples):
            report(line)


def _write_safetensors(weights: str, output: Path, samples: Samples | None) -> None:
    import torch

    from relation_det.data.preprocessing import Preprocessing
    from relation_det.modeling import load_model
    from relation_det.modeling.int8 import calibrate_int8

    model = load_model(weights, "cpu")
    if samples:
        if model.network.needs_boxes:
            raise InputError(f"{output}: a model for given boxes has int8 only as .onnx.")
        pictures = map(Preprocessing.of_config(model.cfg), samples.pictures)
        calibrate_int8(
            model, ({"image": torch.from_numpy(one).permute(2, 0, 1)} for one in pictures)
        )
    model.checkpoint().save(output)


@collector_paused()
def _write_onnx(weights: str, output: Path, samples: Samples | None) -> None:
    from relation_det.export.int8 import quantize
    from relation_det.export.packing import pack
    from relation_det.export.parts import trace_parts
    from relation_det.modeling import load_model
    from relation_det.runtimes.onnx_file import TEXT_ENCODER

    model, second = load_model(weights, "cpu"), model_for_boxes(weights)
    parts = trace_parts(model, model if second == weights else load_model(second, "cpu"))
    for name, (graph, about) in parts.items():
        if samples and name != TEXT_ENCODER:
            quantize(graph, [{"image": about.preprocessing(rgb)} for rgb in samples.pictures])
    with atomic_write(output) as file:
        file.write(pack(parts))
