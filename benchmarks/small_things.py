"""Fine-tuning on small things of another kind: the demo's shapes, 13 to 24 px across.

python -m benchmarks.small_things output/small [--config-file C] [KEY VALUE ...]
"""

import argparse
import json
from pathlib import Path
from random import Random

from PIL import Image

from relation_det.cli.main import main
from relation_det.demo.drawing import draw_dataset
from relation_det.demo.scenes import SIZE

WIDTH, HEIGHT, SCENE = 320, 240, 108
TRAIN, TEST = 200, 100


def draw_small(folder, count, seed):
    """Each scene, shrunk and put somewhere in a larger picture."""
    path, random = draw_dataset(folder, count, seed), Random(seed)
    file, corners = json.loads(path.read_text()), {}
    for image in file["images"]:
        scene = Image.open(folder / image["file_name"]).resize((SCENE, SCENE), Image.LANCZOS)
        corner = random.randint(0, WIDTH - SCENE), random.randint(0, HEIGHT - SCENE)
        picture = Image.new("RGB", (WIDTH, HEIGHT), scene.getpixel((0, 0)))
        picture.paste(scene, corner)
        picture.save(folder / image["file_name"])
        image["width"], image["height"], corners[image["id"]] = WIDTH, HEIGHT, corner
    for box in file["annotations"]:
        shifts = (*corners[box["image_id"]], 0, 0)
        box["bbox"] = [n * SCENE / SIZE + by for n, by in zip(box["bbox"], shifts, strict=True)]
    path.write_text(json.dumps(file))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--config-file", default="finetune/pst_R_50.yaml")
    args, settings = parser.parse_known_args()
    command = ["train", "--config-file", args.config_file, "OUTPUT_DIR", args.folder / "run"]
    for seed, (split, count) in enumerate([("TRAIN", TRAIN), ("TEST", TEST)]):
        if not (labels := args.folder / split.lower() / "annotations.json").exists():
            draw_small(labels.parent, count, seed)
        command += [f"DATASETS.{split}", labels]
    raise SystemExit(main([*map(str, command), "INPUT.MIN_SIZE_TEST", str(HEIGHT), *settings]))
