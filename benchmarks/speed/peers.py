"""The same jobs, as the documentation of `transformers` does them."""

import json
import logging
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

from PIL import Image

from benchmarks.speed.inputs import BOXES, Inputs
from benchmarks.speed.timing import Job
from relation_det.utils.memory import reuse_freed_memory

DETR = "facebook/detr-resnet-50"
OUTPUTS = ["logits", "pred_boxes"]


def _processor(name: str, inputs: Inputs):
    import transformers as hf

    kind = hf.DetrImageProcessor if name == "DETR" else hf.DeformableDetrImageProcessor
    return kind(size={"shortest_edge": inputs.short_side, "longest_edge": 1333})


def _load(name: str, inputs: Inputs):
    import transformers as hf

    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    if name != "DETR":  # with as many queries as PST has, for which there are no weights
        config = hf.DeformableDetrConfig(num_queries=400, num_labels=91)
        model = hf.DeformableDetrForObjectDetection(config)
    elif inputs.random_weights:
        model = hf.DetrForObjectDetection(hf.DetrConfig(num_labels=91))
    else:
        model = hf.DetrForObjectDetection.from_pretrained(DETR)
    return _processor(name, inputs), model.to(inputs.device)


def _tune(inputs: Inputs, tuned: bool):
    """Returns the context for a forward pass."""
    import torch

    if tuned:
        reuse_freed_memory()
    if not tuned or inputs.precision == "float32":
        return nullcontext
    return partial(torch.autocast, inputs.device, getattr(torch, inputs.precision))


def _read(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def _detections(processor, outputs, photos: list[Image.Image]) -> list[dict]:
    sizes = [photo.size[::-1] for photo in photos]
    found = processor.post_process_object_detection(outputs, target_sizes=sizes)
    return [{key: values.tolist() for key, values in one.items()} for one in found]


def _detector(name: str, inputs: Inputs, tuned: bool):
    import torch

    precision = _tune(inputs, tuned)
    processor, model = _load(name, inputs)
    model.eval()

    @torch.no_grad()
    def detect(photos: list[Image.Image]) -> list[dict]:
        batch = processor(photos, return_tensors="pt", device=inputs.device).to(inputs.device)
        with precision():
            outputs = model(**batch)
        return _detections(processor, outputs, photos)

    return detect


def predict(name: str, inputs: Inputs, tuned: bool) -> Job:
    detect = _detector(name, inputs, tuned)
    return lambda: detect([_read(path) for path in inputs.one_batch])


def _exported(name: str, inputs: Inputs) -> Path:
    return inputs.folder / f"{name} {inputs.short_side}.onnx"


def _fold_norms(model) -> None:
    """Or the quantiser would leave the convolutions in float32."""
    import torch

    for (_, conv), (name, norm) in pairwise(list(model.named_modules())):
        if type(norm).__name__.endswith("FrozenBatchNorm2d"):
            conv.weight, conv.bias = torch.nn.utils.fuse_conv_bn_weights(
                conv.weight, None, norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
            )
            model.set_submodule(name, torch.nn.Identity())


def write_int8(name: str, inputs: Inputs) -> None:
    """By our exporter's steps, but for one size of picture, which lets more be folded."""
    if (path := _exported(name, inputs)).exists():
        return
    import onnx_ir
    import torch

    from relation_det.export.int8 import quantize
    from relation_det.export.tracing import simplify
    from relation_det.utils.files import atomic_write

    logging.disable(logging.WARNING)  # the exporter's remarks would break up the table
    processor, model = _load(name, inputs)
    _fold_norms(model)
    pixels = processor(_read(inputs.one_batch[0]), return_tensors="pt").pixel_values
    with torch.no_grad():
        graph = torch.onnx.export(
            model.eval(),
            (pixels,),
            input_names=["pixels"],
            output_names=OUTPUTS,
            optimize=False,
            verbose=False,
        ).model
    del graph.graph.outputs[len(OUTPUTS) :]
    simplify(graph)
    quantize(graph, [{"pixels": pixels.numpy()}])
    with atomic_write(path) as file:
        file.write(onnx_ir.to_proto(graph).SerializeToString())


def predict_in_int8(name: str, inputs: Inputs) -> Job:
    import torch

    from relation_det.runtimes.engines import open_session

    reuse_freed_memory()
    processor, run = _processor(name, inputs), open_session(_exported(name, inputs).read_bytes())

    def detect(photo: Image.Image) -> list[dict]:
        found = run({"pixels": processor(photo, return_tensors="pt").pixel_values.numpy()})
        outputs = SimpleNamespace(**{key: torch.from_numpy(one) for key, one in found.items()})
        return _detections(processor, outputs, [photo])

    return lambda: [detect(_read(path)) for path in inputs.one_batch]


def train(name: str, inputs: Inputs, tuned: bool) -> Job:
    import torch

    precision = _tune(inputs, tuned)
    processor, model = _load(name, inputs)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5)
    boxes = [{"bbox": box, "category_id": 1, "area": box[2] * box[3]} for box in BOXES]
    annotations = [{"image_id": 1, "annotations": boxes}] * inputs.batch
    batch = processor([_read(path) for path in inputs.one_batch], annotations, return_tensors="pt")
    labels = [one.to(inputs.device) for one in batch.pop("labels")]
    batch = batch.to(inputs.device)

    def job():
        with precision():
            loss = model(**batch, labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        return loss.item()

    return job


def _command(source: str, name: str, inputs: Inputs, tuned: bool) -> Job:
    """This module as a script. It prints JSON, and draws nothing."""
    arguments = json.dumps([source, name, asdict(inputs), tuned], default=str)
    words = [sys.executable, "-m", __name__, arguments]
    return lambda: subprocess.run(words, check=True, capture_output=True)


folder, video = partial(_command, "photos"), partial(_command, "video")


def _main(source: str, name: str, settings: dict, tuned: bool) -> None:
    import av

    inputs = Inputs(**settings | {"folder": Path(settings["folder"])})
    if source == "video":
        photos = (frame.to_image() for frame in av.open(inputs.video).decode(video=0))
    else:
        photos = map(_read, inputs.photos.iterdir())
    detect = _detector(name, inputs, tuned)
    print(json.dumps([detect([photo]) for photo in photos]))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
