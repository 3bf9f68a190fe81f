"""The protocols as plain loops over the loaded JSON. It shares no code with the package."""

from collections import Counter, namedtuple
from statistics import mean

Triplet = namedtuple("Triplet", "image type subject_box object_box score")


def corners(box, growth=0):
    x, y, width, height = box
    return x - growth, y - growth, x + width, y + height


def iou(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width * height / (areas - width * height)


def subject(a, b):
    return iou(a.subject_box, b.subject_box)


def pair(a, b):
    return min(subject(a, b), iou(a.object_box, b.object_box))


def union(a, b):
    def enclosing(triplet):
        both = list(zip(triplet.subject_box, triplet.object_box, strict=True))
        return min(both[0]), min(both[1]), max(both[2]), max(both[3])

    return iou(enclosing(a), enclosing(b))


def true_triplets(truth):
    boxes = {box["id"]: box for box in truth["annotations"]}
    triplets = []
    for relation in truth["rel_annotations"]:
        s, o = boxes[relation["subject_id"]], boxes[relation["object_id"]]
        type = s["category_id"], relation["predicate_id"], o["category_id"]
        triplets.append(
            Triplet(relation["image_id"], type, corners(s["bbox"]), corners(o["bbox"]), 1)
        )
    return triplets


def ranking(rows, choose=lambda listed: listed, growth=0):
    """`choose` picks among a row's (place, predicate, score), which come best first."""
    triplets = []
    for row in rows:
        s, o = row["subject"], row["object"]
        listed = [
            (at, id, row["predicate_scores"][at]) for at, id in enumerate(row["predicate_ids"])
        ]
        for _, predicate, score in sorted(choose(sorted(listed, key=lambda entry: -entry[2]))):
            type = s["category_id"], predicate, o["category_id"]
            boxes = corners(s["bbox"], growth), corners(o["bbox"], growth)
            triplets.append(Triplet(row["image_id"], type, *boxes, s["score"] * o["score"] * score))
    return sorted(triplets, key=lambda triplet: -triplet.score)


def best_of_each_image(triplets, count):
    kept, used = [], {}
    for triplet in triplets:
        used[triplet.image] = used.get(triplet.image, 0) + 1
        if used[triplet.image] <= count:
            kept.append(triplet)
    return kept


def match(triplets, truths, overlap, threshold, rule):
    """The truths that are found, and whether each triplet found one."""
    found, is_hit = set(), []
    for triplet in triplets:
        options = [
            at
            for at, true in enumerate(truths)
            if true[:2] == triplet[:2] and not (rule == "free" and at in found)
        ]
        if rule != "all" and options:
            options = [max(options, key=lambda at: overlap(triplet, truths[at]))]
        new = {at for at in options if overlap(triplet, truths[at]) >= threshold} - found
        found |= new
        is_hit.append(bool(new))
    return found, is_hit


def marked(truth, mark):
    listed = truth.get("triplet_categories", [])
    return {
        (t["subject"], t["predicate"], t["object"]) for t in listed if t.get(mark, mark is None)
    }


def recalls(truth, name, triplets, overlap, rule, subsets, by_image):
    everything, unseen = true_triplets(truth), marked(truth, "unseen")
    parts = {"": everything}
    for subset in subsets if unseen else ():
        parts[f"{subset}/"] = [t for t in everything if (t.type in unseen) == (subset == "unseen")]
    result = {}
    for subset, truths in parts.items():
        for count in (10, 20, 50, 100) if truths else ():
            found, _ = match(best_of_each_image(triplets, count), truths, overlap, 0.5, rule)
            for kind in "R", "mR":
                pools = {}
                for at, true in enumerate(truths):
                    key = true.type[1] if kind == "mR" else true.image if by_image else None
                    pools.setdefault(key, []).append(at in found)
                value = mean(sum(pool) / len(pool) for pool in pools.values())
                result[f"{name}/{subset}{kind}@{count}"] = 100 * value
    return result


def vrd(truth, rows, rule):
    result = {}
    for k in 1, 70:
        triplets = ranking(rows, lambda listed, k=k: listed[:k])
        for name, overlap in ("rel", pair), ("phr", union):
            result |= recalls(truth, f"{name}/k{k}", triplets, overlap, rule, ["unseen"], False)
    return result


def ag(truth, rows):
    group = {predicate["id"]: predicate.get("group") for predicate in truth["rel_categories"]}

    def one_a_group(listed):
        return list({group[entry[1]]: entry for entry in reversed(listed)}.values())

    def semi(listed):
        attention = [entry for entry in listed if group[entry[1]] == "attention"]
        return attention[:1] + [e for e in listed if e not in attention and e[2] > 0.9]

    result = {}
    for name, choose in ("with", one_a_group), ("semi", semi), ("no", list):
        result |= recalls(truth, name, ranking(rows, choose), pair, "all", ["seen", "unseen"], True)
    return result


def vg(truth, rows):
    truths, unseen, result = true_triplets(truth), marked(truth, "unseen"), {}
    for name, choose in ("with", lambda listed: listed[:1]), ("no", list):
        for count in 20, 50, 100:
            kept = best_of_each_image(ranking(rows, choose), count)
            found, _ = match(kept, truths, pair, 0.5, "all")

            def recall(is_member, found=found):
                images = {}
                for at, true in enumerate(truths):
                    if is_member(true.type):
                        images.setdefault(true.image, []).append(100 * (at in found))
                return mean(map(mean, images.values())) if images else 0

            result[f"{name}/R@{count}"] = recall(lambda type: True)
            result[f"{name}/mR@{count}"] = mean(
                recall(lambda type, p=p: type[1] == p["id"]) for p in truth["rel_categories"]
            )
            if any(true.type in unseen for true in truths):
                result[f"{name}/unseen/R@{count}"] = recall(unseen.__contains__)
    return result


def on_given_boxes(truth, rows, mode):
    def replaced(entity, image):
        def gap(box):
            return round(
                max(abs(a - b) for a, b in zip(box["bbox"], entity["bbox"], strict=True)), 7
            )

        options = [
            box
            for box in truth["annotations"]
            if box["image_id"] == image
            and (mode == "sgcls" or box["category_id"] == entity["category_id"])
            and gap(box) <= 0.1
        ]
        score = entity["score"] if mode == "sgcls" else 1
        return entity | {"bbox": min(options, key=gap)["bbox"], "score": score}

    return [
        row | {role: replaced(row[role], row["image_id"]) for role in ("subject", "object")}
        for row in rows
    ]


def predicate_detection(truth, rows):
    def pair_of(triplet):
        return triplet.image, triplet.type[::2], triplet.subject_box, triplet.object_box

    offers = ranking(rows, lambda listed: listed[:1])
    copies = [0] * len(offers)
    for given, count in Counter(map(pair_of, true_triplets(truth))).items():
        own = [at for at, offer in enumerate(offers) if pair_of(offer) == given]
        for at in (own + own[:1] * count)[:count]:
            copies[at] += 1
    triplets = [offer for offer, count in zip(offers, copies, strict=True) for _ in range(count)]
    result = recalls(truth, "rel/k1", triplets, pair, "free", ["unseen"], False)
    return {name: value for name, value in result.items() if "mR" not in name}


def judged(truth, rows):
    """Each image's best 100 triplets, best first; whether each is right; and the true ones."""
    triplets = best_of_each_image(ranking(rows), 100)
    truths = list(dict.fromkeys(true_triplets(truth)))
    return triplets, match(triplets, truths, pair, 0.5, "free")[1], truths


def average_precision(is_hit, total, thresholds):
    points = [(sum(is_hit[:n]) / total, sum(is_hit[:n]) / n) for n in range(1, len(is_hit) + 1)]
    if thresholds is None:
        return sum(point[1] for point, hit in zip(points, is_hit, strict=True) if hit) / total
    return mean(max((p for r, p in points if r >= t), default=0) for t in thresholds)


def scored_types(truth):
    return marked(truth, None) or {true.type for true in true_triplets(truth)}


def mean_ap(truth, name, triplets, truths, criterion, thresholds, marks):
    precisions = {}
    for type in scored_types(truth):
        if own := [true for true in truths if true.type == type]:
            _, is_hit = match([t for t in triplets if t.type == type], own, *criterion)
            precisions[type] = average_precision(is_hit, len(own), thresholds)
    subsets = {"full": set(precisions)}
    for mark, opposite in marks.items():
        if types := marked(truth, mark):
            subsets |= {mark: set(precisions) & types, opposite: set(precisions) - types}
    return {f"{name}/{s}": 100 * mean(map(precisions.get, t)) for s, t in subsets.items() if t}


HICO_RULES = pair, 0.5, "best"
HICO_MARKS = {"rare": "non_rare", "unseen": "seen"}


def hico(truth, rows):
    tenths = [0, 0.1, 0.2, 0.30000000000000004, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    triplets, truths = ranking(rows), true_triplets(truth)
    known = {
        image["id"]: image.get(
            "known_categories", [t.type[2] for t in truths if t.image == image["id"]]
        )
        for image in truth["images"]
    }
    of_known = [[t for t in side if t.type[2] in known[t.image]] for side in (triplets, truths)]
    result = mean_ap(truth, "default", triplets, truths, HICO_RULES, tenths, HICO_MARKS)
    return result | mean_ap(truth, "known", *of_known, HICO_RULES, tenths, HICO_MARKS)


def hico_qpic(truth, rows):
    truths, scored = true_triplets(truth), scored_types(truth)
    images = {true.image for true in truths}
    triplets = [t for t in ranking(rows, growth=1) if t.type in scored and t.image in images]
    triplets, tenths = best_of_each_image(triplets, 100), [i * 0.1 for i in range(11)]
    return mean_ap(truth, "default", triplets, truths, HICO_RULES, tenths, HICO_MARKS)


def unrel(truth, rows):
    triplets, truths, result = ranking(rows), list(dict.fromkeys(true_triplets(truth))), {}
    for overlap, threshold in (union, 0.3), (subject, 0.3), (pair, 0.3), (pair, 0.5):
        name, criterion = f"{overlap.__name__}@{threshold}", (overlap, threshold, "free")
        result |= mean_ap(truth, name, triplets, truths, criterion, None, {"unseen": "seen"})
    return result


SCORERS = {
    "vrd": lambda truth, rows: vrd(truth, rows, "free"),
    "vrd-reldn": lambda truth, rows: vrd(truth, rows, "all"),
    "hico": hico,
    "hico-qpic": hico_qpic,
    "ag": ag,
    "vg": vg,
    "unrel": unrel,
}


def score(protocol, mode, truth, rows):
    if mode != "sgdet":
        rows = on_given_boxes(truth, rows, mode)
    scorer = predicate_detection if (protocol, mode) == ("vrd", "predcls") else SCORERS[protocol]
    return scorer(truth, rows)
