"""CPU time and memory of reading, inspecting and converting generated datasets of full size.

From the project's root: python -m benchmarks.dataset_loading FOLDER [CASE ...]
The files are kept in FOLDER for the next run. Each picture is a link to one small JPEG.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import sys
from pathlib import Path

from relation_det.data import hico_vocabulary, vrd_vocabulary
from tests.data import builders
from tests.data.builders import write_json

draw = random.Random(0)


def box():
    x, y = draw.randint(1, 30), draw.randint(1, 20)
    return [x, y, x + draw.randint(1, 30), y + draw.randint(1, 20)]


def pictures(folder, names):
    source = builders.write_picture(folder / "source.jpg")
    for name in names:
        (folder / name).symlink_to(source.name)
    return names


def vrd(root):
    def entity():
        x1, y1, x2, y2 = box()
        return {"category": draw.randrange(100), "bbox": [y1, y2, x1, x2]}

    names = pictures(root / "vrd/sg_dataset/sg_train_images", [f"{n}.jpg" for n in range(4000)])
    relations = {
        name: [{"subject": entity(), "predicate": p, "object": entity()} for p in range(8)]
        for name in names
    }
    write_json(root / "vrd/annotations_train.json", relations)
    write_json(root / "vrd/objects.json", vrd_vocabulary.THING_CLASSES)
    write_json(root / "vrd/predicates.json", vrd_vocabulary.PREDICATE_CLASSES)


def hico_images(root):
    names = [f"HICO_train2015_{n:08}.jpg" for n in range(1, 38119)]
    classes = range(1, len(hico_vocabulary.TRIPLET_CLASSES) + 1)
    return [
        (name, (64, 48), [(hoi, box(), box()) for hoi in draw.sample(classes, 3)])
        for name in pictures(root / "hico_20160224_det/images/train2015", names)
    ]


def hico_mat(root):
    builders.write_hico_mat(root / "hico_20160224_det/anno_bbox.mat", hico_images(root))


def hico_json(root):
    names, sizes, pairs = zip(*hico_images(root), strict=True)
    annotation = [
        {"hoi": [hoi - 1 for hoi in hois], "boxes_h": people, "boxes_o": things}
        for hois, people, things in (zip(*each, strict=True) for each in pairs)
    ]
    content = {"filenames": names, "size": sizes, "annotation": annotation}
    write_json(root / "hico_20160224_det/instances_train2015.json", content)


def action_genome(root):
    def thing(video):
        name, contact = draw.choice(["bag", "book"]), f"p{draw.randrange(5, 22)}"
        split = "train" if video % 5 else "test"
        return builders.ag_object(name, tuple(map(float, box())), split, contact)

    objects = {}
    for video in range(9600):
        names = pictures(root / f"ag/frames/{video}.mp4", [f"{n:06}.png" for n in range(1, 31)])
        objects |= {f"{video}.mp4/{name}": [thing(video), thing(video)] for name in names}
    builders.write_action_genome(root, objects)


def scene_graph(root, count):
    names = pictures(root, [f"{n}.jpg" for n in range(count)])
    graph = {
        "categories": [{"id": n, "name": f"thing {n}"} for n in range(150)],
        "rel_categories": [{"id": n, "name": f"predicate {n}"} for n in range(50)],
        "images": [
            {"id": n, "file_name": name, "width": 64, "height": 48} for n, name in enumerate(names)
        ],
        "annotations": [
            {"id": n, "image_id": n // 5, "category_id": draw.randrange(150), "bbox": [1, 2, 9, 9]}
            for n in range(5 * count)
        ],
        "rel_annotations": [
            {
                "id": n,
                "image_id": n // 5,
                "subject_id": n,
                "object_id": n - 1,
                "predicate_id": n % 50,
            }
            for n in range(5 * count)
            if n % 5
        ],
    }
    write_json(root / "a.json", graph)


def vg150(root):
    boxes = [(100 + 50 * n, 300, 90, 120, 1 + n % 3) for n in range(11)]
    relations = [(n, n + 1, 1 + n % 2) for n in range(6)]
    images = [(0 if n < 75_651 else 2, boxes, relations) for n in range(108_073)]
    builders.write_vg150(root / "vg", images, [(64, 48)] * len(images))
    pictures(root / "vg/VG_100K", [f"{n}.jpg" for n in range(1591, 1595 + len(images))])


def label_studio(root):
    results = [builders.region(n, f"thing {n}") for n in range(5)]
    results += [builders.arrow(n, n + 1, "on") for n in range(4)]
    names = pictures(root, [f"{n}.jpg" for n in range(40_000)])
    urls = (f"/data/upload/1/0a1b2c3d-{name}" for name in names)
    write_json(root / "a.json", [builders.task(n, *results, url=url) for n, url in enumerate(urls)])


CASES = {
    "vrd": ("vrd_train", vrd),
    "hico_mat": ("hico_train", hico_mat),
    "hico_json": ("hico_train", hico_json),
    "action_genome": ("ag_train", action_genome),
    "vg150": ("vg150_train", vg150),
    "label_studio": ("a.json", label_studio),
    "scene_graph_40k": ("a.json", scene_graph, 40_000),
    "scene_graph_400k": ("a.json", scene_graph, 400_000),
}
LOAD = "from relation_det.data.catalog import load_dataset; load_dataset(sys.argv[1])"
COMMAND = "from relation_det.cli.main import main; sys.exit(main(sys.argv[1:]))"


def measure(root, code, *arguments):
    process = subprocess.Popen(
        [sys.executable, "-c", f"import sys; {code}", *arguments],
        cwd=root,
        env=os.environ | {"DETECTRON2_DATASETS": str(root)},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    args = parser.parse_args()
    print("| case | load | inspect | convert |")
    for case in args.cases:
        name, write, *options = CASES[case]
        root = args.folder.absolute() / case
        if not root.exists():
            # Apart, since a child's peak memory starts from its parent's.
            writer = multiprocessing.Process(target=write, args=(root, *options))
            writer.start()
            writer.join()
        cells = [
            measure(root, LOAD, name),
            measure(root, COMMAND, "inspect", name),
            measure(root, COMMAND, "convert", name, "--output", "converted.json"),
        ]
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
