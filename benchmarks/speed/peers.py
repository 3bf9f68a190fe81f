"""The same jobs, as the documentation of `transformers` does them."""

from benchmarks.speed.inputs import BOXES, Inputs
from benchmarks.speed.ours import Job

DETR = "facebook/detr-resnet-50"


def _load(name: str, inputs: Inputs):
    import torch
    import transformers as hf

    size = {"shortest_edge": inputs.short_side, "longest_edge": 1333}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "DETR":
        model = hf.DetrForObjectDetection.from_pretrained(DETR)
        return hf.DetrImageProcessor(size=size), model.to(device)
    # Random weights, since speed does not depend on them.
    config = hf.DeformableDetrConfig(num_queries=400, num_labels=91)
    model = hf.DeformableDetrForObjectDetection(config)
    return hf.DeformableDetrImageProcessor(size=size), model.to(device)


def predict(name: str, inputs: Inputs, autocast: bool = False) -> Job:
    import torch
    from PIL import Image

    processor, model = _load(name, inputs)
    model.eval()

    @torch.no_grad()
    def job():
        photo = Image.open(inputs.photo).convert("RGB")
        with torch.autocast(model.device.type, torch.bfloat16, enabled=autocast):
            outputs = model(**processor(photo, return_tensors="pt").to(model.device))
        return processor.post_process_object_detection(outputs, target_sizes=[photo.size[::-1]])

    return job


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
