"""A photo with annotations, in VRD's numbers of classes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

BOXES = [[10 + 25 * n, 20 + 15 * n, 60, 40 + 10 * n] for n in range(8)]
THINGS, PREDICATES = 100, 70


@dataclass(frozen=True)
class Inputs:
    folder: Path
    short_side: int

    @property
    def photo(self) -> Path:
        return self.folder / "photo.jpg"

    @property
    def annotations(self) -> Path:
        return self.folder / "annotations.json"

    def weights(self, config: str) -> Path:
        return self.folder / Path(config.replace("/", "_")).with_suffix(".pth")

    def write(self) -> None:
        width, height = self.short_side * 4 // 3, self.short_side
        blobs = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
        Image.fromarray(blobs).resize((width, height)).save(self.photo)
        pairs = [(n, (n + 1) % len(BOXES)) for n in range(len(BOXES))]
        file = {
            "categories": [{"id": n, "name": f"thing {n}"} for n in range(THINGS)],
            "rel_categories": [{"id": n, "name": f"predicate {n}"} for n in range(PREDICATES)],
            "images": [{"id": 1, "file_name": self.photo.name, "width": width, "height": height}],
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
