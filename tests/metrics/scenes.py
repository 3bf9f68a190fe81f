"""Small ground truth and predictions for the tests: written by hand, or random and crowded."""

import random

PERSON, HORSE, HAT = 0, 1, 2
RIDE, WEAR, NEAR = 0, 1, 2
LEFT, MIDDLE, RIGHT, FAR = ([x, 0, 10, 10] for x in (0, 20, 40, 900))
RIDER = LEFT, PERSON, RIDE, HORSE, RIGHT

SGDET = [(name, "sgdet") for name in ("vrd", "vrd-reldn", "hico", "hico-qpic", "ag", "unrel")]
GIVEN = [("ag", "sgcls"), ("ag", "predcls"), ("vrd", "predcls")]
VG = [("vg", mode) for mode in ("sgdet", "sgcls", "predcls")]
TASKS = SGDET + GIVEN + VG
# Each with the folder of the reference scorer's values.
GOLDEN = [
    *((name, mode, name.split("-")[0]) for name, mode in SGDET),
    *((name, mode, f"modes/{name}_{mode}_{n}") for name, mode in GIVEN for n in (1, 2)),
    *((name, mode, f"vg/{mode}_{n}") for name, mode in VG for n in (1, 2, 3)),
]


def scene(*images):
    """Each image is a list of (subject box, subject, predicate, object, object box)."""
    truth = {
        "categories": [{"id": i, "name": n} for i, n in enumerate(["person", "horse", "hat"])],
        "rel_categories": [{"id": i, "name": n} for i, n in enumerate(["ride", "wear", "near"])],
        "images": [],
        "annotations": [],
        "rel_annotations": [],
    }
    for image, relations in enumerate(images):
        add_image(truth, image, relations)
    return truth


def add_image(truth, image, relations):
    truth["images"].append({"id": image, "file_name": f"{image}.jpg", "width": 99, "height": 99})
    for subject_box, subject, predicate, object, object_box in relations:
        first = len(truth["annotations"])
        truth["annotations"] += [
            {"id": first, "image_id": image, "category_id": subject, "bbox": list(subject_box)},
            {"id": first + 1, "image_id": image, "category_id": object, "bbox": list(object_box)},
        ]
        ends = {"subject_id": first, "object_id": first + 1, "predicate_id": predicate}
        truth["rel_annotations"].append({"id": first // 2, "image_id": image, **ends})


def row(subject_box, subject, predicate, object, object_box, score=0.95, image=0):
    return {
        "image_id": image,
        "subject": {"bbox": list(subject_box), "category_id": subject, "score": 1},
        "object": {"bbox": list(object_box), "category_id": object, "score": 1},
        "predicate_ids": [predicate],
        "predicate_scores": [score],
    }


def perfect_rows(truth):
    boxes = {box["id"]: box for box in truth["annotations"]}
    rows = []
    for relation in truth["rel_annotations"]:
        subject, object = boxes[relation["subject_id"]], boxes[relation["object_id"]]
        classes = subject["category_id"], relation["predicate_id"], object["category_id"]
        rows.append(row(subject["bbox"], *classes, object["bbox"], image=relation["image_id"]))
    return rows


def random_case(seed, ties=True, mode="sgdet"):
    """Few classes and a coarse grid, so that equal overlaps and exact thresholds are common."""
    rng = random.Random(seed)
    things = rng.choice([[0, 1], [5, -3], [2**40, 7, 0]])
    predicates = rng.choice([[0, 1], [9, -(2**50), 4, 2], list(range(75))])
    common = predicates[:3]
    groups = rng.choice([[None], ["attention", "attention", "contact", None]])

    def box():
        return [
            rng.choice([0, 2]),
            rng.choice([0, 0, 1]),
            rng.choice([3, 4, 5, 10]),
            rng.randint(3, 4),
        ]

    def score():
        return rng.choice([0, 0.25, 0.5, 0.9, 0.95, 1]) if ties else rng.random()

    def entity():
        return {"bbox": box(), "category_id": rng.choice(things), "score": score()}

    truth = scene()
    truth["categories"] = [{"id": id, "name": f"thing {id}"} for id in things]
    truth["rel_categories"] = [
        {"id": id, "name": f"verb {id}", "group": groups[at % len(groups)]}
        for at, id in enumerate(predicates)
    ]
    rows = []
    for number, image in enumerate(rng.sample([0, 3, -1, 2**60, 12, 40], rng.randint(1, 5))):
        relations = [
            (box(), rng.choice(things), rng.choice(common), rng.choice(things), box())
            for _ in range(rng.choice([0, 1, 4, 8] if number else [7]))
        ]
        add_image(truth, image, relations + relations[: rng.randint(0, 2)])
        if rng.random() < 0.3:
            truth["images"][-1]["known_categories"] = rng.sample(things, rng.randint(0, 2))
        for _ in range(rng.choice([0, 5, 30, 130])):
            listed = list(predicates if rng.random() < 0.1 else common)
            rng.shuffle(listed)
            listed = listed[rng.randint(0, 2) :]
            lists = {"predicate_ids": listed, "predicate_scores": [score() for _ in listed]}
            rows.append({"image_id": image, "subject": entity(), "object": entity(), **lists})
    if rng.random() < 0.7:
        types = [
            {"subject": s, "predicate": p, "object": o}
            for s in things
            for p in common
            for o in things
        ]
        truth["triplet_categories"] = [
            type | {"rare": rng.random() < 0.3, "unseen": rng.random() < 0.3}
            for type in rng.sample(types, len(types) - 1)
        ]
    rng.shuffle(rows)
    return truth, rows if mode == "sgdet" else _on_true_boxes(truth, rows, mode, ties, rng)


def _on_true_boxes(truth, rows, mode, ties, rng):
    """Some boxes are nearly equal, and rows repeat them slightly off."""
    for box in truth["annotations"] if ties else ():
        box["bbox"][0] += rng.choice([0, 0, 0.125])
    boxes = {image["id"]: [] for image in truth["images"]}
    for box in truth["annotations"]:
        boxes[box["image_id"]].append(box)
    rows = [row for row in rows if boxes[row["image_id"]]]
    for row in rows:
        own = boxes[row["image_id"]]
        first = rng.randrange(0, len(own), 2)
        ends = own[first], rng.choice([own[first + 1], rng.choice(own)])
        for entity, box in zip((row["subject"], row["object"]), ends, strict=True):
            entity["bbox"] = [side + rng.choice([0, 0.0625, -0.1, 0.1]) for side in box["bbox"]]
            if mode == "predcls" or rng.random() < 0.7:
                entity["category_id"] = box["category_id"]
    return rows
