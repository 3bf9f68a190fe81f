"""A photo with annotations in VRD's numbers of classes, a folder of photos and a video."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from relation_det.inference.settings import FPS
from relation_det.visualization.video import video_writer

BOXES = [[10 + 25 * n, 20 + 15 * n, 60, 40 + 10 * n] for n in range(8)]
THINGS, PREDICATES = 100, 70
PICTURES = 8


@dataclass(frozen=True)
class Inputs:
    folder: Path
    short_side: int
    device: str = "cpu"
    batch: int = 1
    random_weights: bool = False
    precision: str = "float32"  # the fastest of the device

    @property
    def photos(self) -> Path:
        return self.folder / f"photos{self.short_side}"

    @property
    def one_batch(self) -> list[Path]:
        return [self.photos / f"{number % PICTURES}.jpg" for number in range(self.batch)]

    @property
    def video(self) -> Path:
        return self.folder / f"video{self.short_side}.mp4"

    @property
    def annotations(self) -> Path:
        return self.folder / f"annotations{self.short_side}.json"

    def write(self) -> None:
        width, height = self.short_side * 4 // 3, self.short_side
        blobs = np.random.default_rng(0).integers(256, size=(PICTURES, 30, 40, 3), dtype=np.uint8)
        self.photos.mkdir(parents=True, exist_ok=True)
        with self.video.open("wb") as video, video_writer(video, FPS) as add_frame:
            for number, pixels in enumerate(blobs):
                picture = Image.fromarray(pixels).resize((width, height))
                picture.save(self.photos / f"{number}.jpg")
                add_frame(np.array(picture), number / FPS)
        pairs = [(n, (n + 1) % len(BOXES)) for n in range(len(BOXES))]
        image = {"id": 1, "file_name": f"{self.photos.name}/0.jpg"}
        file = {
            "categories": [{"id": n, "name": f"thing {n}"} for n in range(THINGS)],
            "rel_categories": [{"id": n, "name": f"predicate {n}"} for n in range(PREDICATES)],
            "images": [image | {"width": width, "height": height}],
            "annotations": [
                {"id": n, "image_id": 1, "category_id": n, "bbox": box}
                for n, box in enumerate(BOXES)
            ],
            "rel_annotations": [
                {"id": s, "image_id": 1, "subject_id": s, "object_id": o, "predicate_id": s}
                for s, o in pairs
            ],
        }
        self.annotations.write_text(json.dumps(file))
