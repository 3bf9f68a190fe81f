"""Small ground truth and predictions for the tests: written by hand, or random and crowded."""

import random

PERSON, HORSE, HAT = 0, 1, 2
RIDE, WEAR, NEAR = 0, 1, 2
LEFT, MIDDLE, RIGHT, FAR = ([x, 0, 10, 10] for x in (0, 20, 40, 900))
RIDER = LEFT, PERSON, RIDE, HORSE, RIGHT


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


def random_case(seed, ties=True):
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
    return truth, rows
