"""The same jobs, as the documentation of `transformers` does them."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.speed.inputs import BOXES, Inputs
from benchmarks.speed.timing import Job

DETR = "facebook/detr-resnet-50"


def _load(name: str, inputs: Inputs):
    import torch
    import transformers as hf

    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    size = {"shortest_edge": inputs.short_side, "longest_edge": 1333}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "DETR":
        model = hf.DetrForObjectDetection.from_pretrained(DETR)
        return hf.DetrImageProcessor(size=size), model.to(device)
    # Random weights, since speed does not depend on them.
    config = hf.DeformableDetrConfig(num_queries=400, num_labels=91)
    model = hf.DeformableDetrForObjectDetection(config)
    return hf.DeformableDetrImageProcessor(size=size), model.to(device)


def _detector(name: str, inputs: Inputs, autocast: bool = False):
    import torch

    processor, model = _load(name, inputs)
    model.eval()

    @torch.no_grad()
    def detect(photo):
        with torch.autocast(model.device.type, torch.bfloat16, enabled=autocast):
            outputs = model(**processor(photo, return_tensors="pt").to(model.device))
        [found] = processor.post_process_object_detection(outputs, target_sizes=[photo.size[::-1]])
        return {key: values.tolist() for key, values in found.items()}

    return detect


def predict(name: str, inputs: Inputs, autocast: bool = False) -> Job:
    from PIL import Image

    detect = _detector(name, inputs, autocast)
    return lambda: detect(Image.open(inputs.photo).convert("RGB"))


def command(name: str, inputs: Inputs, source: str) -> Job:
    """This module as a script. It prints JSON, and draws nothing."""
    words = [sys.executable, "-m", __name__, name, inputs.folder, str(inputs.short_side), source]
    return lambda: subprocess.run(words, check=True, capture_output=True)


def _main(name: str, folder: str, short_side: str, source: str) -> None:
    import av
    from PIL import Image

    inputs = Inputs(Path(folder), int(short_side))
    if source == "video":
        photos = (frame.to_image() for frame in av.open(inputs.video).decode(video=0))
    else:
        paths = [inputs.photo] if source == "photo" else inputs.photos.iterdir()
        photos = (Image.open(path).convert("RGB") for path in paths)
    print(json.dumps(list(map(_detector(name, inputs), photos))))


def train_step(name: str, inputs: Inputs) -> Job:
    import torch
    from PIL import Image

    processor, model = _load(name, inputs)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5)
    boxes = [{"bbox": box, "category_id": 1, "area": box[2] * box[3]} for box in BOXES]

    def job():
        photo = Image.open(inputs.photo).convert("RGB")
        batch = processor(photo, {"image_id": 1, "annotations": boxes}, return_tensors="pt")
        labels = [one.to(model.device) for one in batch.pop("labels")]
        loss = model(**batch.to(model.device), labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        return loss.item()

    return job


if __name__ == "__main__":
    _main(*sys.argv[1:])
