"""Small datasets in each format, written as their makers' tools write them."""

import json
import pickle

import av
import h5py
import numpy as np
import scipy.io
from PIL import Image

from relation_det.data.readers.action_genome import OBJECT_FILE, PERSON_FILE

AG_PREDICATES = ["lookingat", "notlookingat", "unsure", "infrontof"] + [f"p{n}" for n in range(22)]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def write_picture(path, size=(64, 48), orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", size, "teal").save(path, exif=exif)
    return path


def write_video(
    path,
    frames=30,
    rate=10,
    codec="libx264",
    times=None,
    rotation=0,
    flips=(False, False),
    pixel_aspect=None,
    sound_seconds=0,
):
    """Frame n (from 1) is grey at level 8n, with a white top left corner."""
    path.parent.mkdir(parents=True, exist_ok=True)
    index_first = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=index_first) as container:
        stream = container.add_stream(codec, rate=rate, options={"g": "7", "bf": "2", "qmax": "4"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 64, 48, "yuv420p"
        if rotation or any(flips):
            stream.set_display_rotation(rotation, *flips)
        if pixel_aspect:
            encoder.sample_aspect_ratio = pixel_aspect
        if sound_seconds:
            sound = container.add_stream("aac", rate=8000, layout="mono")
            silence = np.zeros((1, 8000 * sound_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux([*sound.encode(samples), *sound.encode()])
        for number, time in enumerate(times or range(frames), 1):
            rgb = np.full((48, 64, 3), 8 * number % 256, np.uint8)
            rgb[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def shown_number(rgb):
    """Which frame of `write_video` this is."""
    return round(float(np.median(rgb)) / 8)


def scene_graph():
    return {
        "categories": [{"id": 7, "name": "horse"}, {"id": 0, "name": "person"}],
        "rel_categories": [{"id": 0, "name": "ride"}, {"id": 5, "name": "near"}],
        "images": [{"id": 3, "file_name": "a.jpg", "width": 64, "height": 48}],
        "annotations": [
            {"id": 20, "image_id": 3, "category_id": 7, "bbox": [10, 20, 30, 25]},
            {"id": 10, "image_id": 3, "category_id": 0, "bbox": [15.5, 2, 10, 30]},
        ],
        "rel_annotations": [
            {"id": 0, "image_id": 3, "subject_id": 10, "object_id": 20, "predicate_id": 0},
            {"id": 1, "image_id": 3, "subject_id": 20, "object_id": 10, "predicate_id": 5},
        ],
    }


def region(region_id, name, x=10, y=20, width=30, height=40, rotation=0):
    value = {"x": x, "y": y, "width": width, "height": height, "rotation": rotation}
    return {
        "id": region_id,
        "type": "rectanglelabels",
        "original_width": 200,
        "original_height": 100,
        "value": value | {"rectanglelabels": [name]},
    }


def arrow(start, end, *labels, direction="right"):
    ends = {"from_id": start, "to_id": end}
    return {"type": "relation", **ends, "direction": direction, "labels": list(labels)}


def task(task_id, *results, url="/data/upload/1/0a1b2c3d-a.jpg"):
    return {"id": task_id, "data": {"image": url}, "annotations": [{"result": list(results)}]}


def write_vrd(folder, annotations=None):
    relation = {
        "predicate": 1,
        "subject": {"category": 0, "bbox": [1, 20, 11, 30]},
        "object": {"category": 1, "bbox": [5, 48, 21, 64]},
    }
    write_json(folder / "objects.json", ["person", "horse"])
    write_json(folder / "predicates.json", ["on", "ride"])
    return write_json(folder / "annotations_test.json", annotations or {"a.png": [relation]})


def ag_object(name="phone/camera", bbox=(5.0, 6.0, 20.0, 30.0), split="train", contact="p_5"):
    return {
        "class": name,
        "bbox": bbox,
        "attention_relationship": bbox and ["looking_at"],
        "spatial_relationship": bbox and ["in_front_of"],
        "contacting_relationship": bbox and [contact],
        "metadata": {"tag": "", "set": split},
        "visible": bbox is not None,
    }


def write_action_genome(root, objects, nobody=(), protocol=2):
    folder = root / "ag/annotations"
    folder.mkdir(parents=True, exist_ok=True)
    people = {
        key: {
            "bbox": np.array([] if key in nobody else [1, 2, 40, 45], np.float32).reshape(-1, 4),
            "bbox_score": np.ones(1, np.float32),
            "bbox_size": (64, np.int64(48)),
            "keypoints": np.zeros((1, 17, 3), np.float32),
        }
        for key in objects
    }
    (folder / OBJECT_FILE).write_bytes(pickle.dumps(objects, protocol))
    (folder / PERSON_FILE).write_bytes(pickle.dumps(people, protocol))
    (folder / "object_classes.txt").write_text("person\nphonecamera\nbag\nbook")
    (folder / "relationship_classes.txt").write_text("\n".join(AG_PREDICATES))
    return folder / OBJECT_FILE


def structs(rows, fields):
    array = np.empty((1, len(rows)), [(field, object) for field in fields])
    for at, row in enumerate(rows):
        array[0, at] = row
    return array


def write_hico_mat(path, train=(), test=()):
    """Each image is (name, (width, height), [(class id from 1, person box, object box)])."""

    def boxes(rows):
        rows = [tuple(np.uint16(box[at]) for at in (0, 2, 1, 3)) for box in rows]
        return structs(rows, ("x1", "x2", "y1", "y2"))

    def image(name, size, pairs):
        hois = [(1, np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0)), 1)]
        for hoi in dict.fromkeys(pair[0] for pair in pairs):
            people, things = zip(*(pair[1:] for pair in pairs if pair[0] == hoi), strict=True)
            links = np.array([[n + 1, n + 1] for n in range(len(people))], np.uint8)
            hois.append((hoi, boxes(people), boxes(things), links, 0))
        fields = "id", "bboxhuman", "bboxobject", "connection", "invis"
        return name, structs([(*size, 3)], ("width", "height", "depth")), structs(hois, fields)

    path.parent.mkdir(parents=True, exist_ok=True)
    variables = {
        f"bbox_{split}": structs([image(*row) for row in rows], ("filename", "size", "hoi"))
        for split, rows in (("train", train), ("test", test))
    }
    scipy.io.savemat(path, variables, do_compression=True)
    return path


def psg():
    def image(image_id, relations):
        boxes = [([10, 5, 30, 40], 0), ([20, 20, 60, 45], 1), ([0, 30, 64, 48], 2)]
        return {
            **{"image_id": image_id, "file_name": f"val2017/{image_id}.jpg"},
            **{"width": 64, "height": 48, "relations": relations},
            "annotations": [{"bbox": b, "bbox_mode": 0, "category_id": c} for b, c in boxes],
        }

    return {
        "data": [image("7", [[0, 1, 1], [1, 2, 0], [0, 1, 1]]), image("8", [[0, 1, 1]] * 2)],
        "thing_classes": ["person", "horse"],
        "stuff_classes": ["grass"],
        "predicate_classes": ["on", "riding"],
        "test_image_ids": ["7"],
    }


def visual_genome():
    """Image 4 is as in relationships.json, and image 5 as in scene_graphs.json."""
    man = {"object_id": 1, "name": "Man", "x": 1, "y": 2, "w": 10, "h": 20}
    hat = {"object_id": 2, "names": ["top  hat", "hat"], "x": 3, "y": 0, "w": 5, "h": 4}
    linked = [{"predicate": "wears ", "subject_id": 1, "object_id": end} for end in (2, 99)]
    return [
        {"image_id": 4, "relationships": [{"predicate": "WEARS", "subject": man, "object": hat}]},
        {
            "image_id": 5,
            "relationships": linked,
            "objects": [man, hat, hat | {"object_id": 3, "x": 9}],
        },
    ]


# Split; boxes (centre x, centre y, width, height, class); relations (subject, object, predicate)
VG150_IMAGE = 2, [(101, 50, 41, 20, 1), (5, 790, 13, 40, 3)], [(0, 1, 2), (0, 1, 2), (1, 0, 1)]


def write_vg150(folder, images, sizes=None, **changes):
    """Image ids count from 1591, so that the second is one of the corrupt ones."""
    tables = {"split": [split for split, _, _ in images]}
    for place, what in (1, "box"), (2, "rel"):
        counts = np.array([len(image[place]) for image in images])
        tables[f"img_to_first_{what}"] = np.where(counts, counts.cumsum() - counts, -1)
        tables[f"img_to_last_{what}"] = np.where(counts, counts.cumsum() - 1, -1)
    boxes = np.array([box for image in images for box in image[1]])
    firsts = zip(tables["img_to_first_box"], images, strict=True)
    relations = np.array([(s + at, o + at, p) for at, image in firsts for s, o, p in image[2]])
    tables |= {"boxes_1024": boxes[:, :4], "labels": boxes[:, 4:]}
    tables |= {"relationships": relations[:, :2], "predicates": relations[:, 2:]}

    names = {"label_to_idx": {"man": 3, "hat": 1, "dog": 2}, "predicate_to_idx": {"of": 1, "on": 2}}
    write_json(folder / "VG-SGG-dicts-with-attri.json", names)
    ids = [id for id in range(1591, 1595 + len(images)) if id not in (1592, 1722, 4616, 4617)]
    sizes = sizes or [(512, 400)] * len(images)
    pictures = [
        {"image_id": i, "width": w, "height": h} for i, (w, h) in zip(ids, sizes, strict=False)
    ]
    pictures.insert(1, {"image_id": 1592, "width": 1, "height": 1})
    write_json(folder / "image_data.json", pictures)
    with h5py.File(folder / "VG-SGG-with-attri.h5", "w") as file:
        for name, values in tables.items():
            file[name] = changes.get(name, np.int32(values))
    return folder / "VG-SGG-with-attri.h5"


def named_relations(dataset):
    """{image id: sorted (subject, box, predicate, object, box)}: free of ids and order."""

    def end(box):
        return dataset.thing_classes[box["category_id"]], tuple(box["bbox"])

    return {
        record["image_id"]: sorted(
            (*end(boxes[s]), dataset.predicate_classes[p], *end(boxes[o]))
            for boxes in [record["annotations"]]
            for s, p, o in record["relations"]
        )
        for record in dataset.records
    }
