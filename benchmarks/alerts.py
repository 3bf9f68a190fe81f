"""Alerts and id switches on drawn clips whose truth is known, with a model of the demo's pictures.

python -m benchmarks.alerts output/demo/pst/model_final.pth
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import groupby, permutations
from random import Random

import numpy as np
from tabulate import tabulate

from relation_det import Predictor
from relation_det.demo.drawing import draw_scene
from relation_det.demo.scenes import Scene, random_photo
from relation_det.inference.alerts import find_alerts
from relation_det.postprocess.graph import Entity, SceneGraph
from relation_det.postprocess.truth import match_entities

FRAMES, FPS, SPEED, PREDICATE = 60, 5, 3, "tied to"
HIDDEN = 0.03  # how often a shape is not drawn, though it is there


def random_clip(random):
    """Shapes drift about. A rope between the first two comes and goes, every 2 to 5 seconds."""
    rope = [(0, PREDICATE, 1), (1, PREDICATE, 0)]
    while not Scene(shapes := random_photo(random)[0].shapes, rope).is_clear():
        pass

    def step():
        return random.uniform(-SPEED, SPEED), random.uniform(-SPEED, SPEED)

    steps, is_tied, changes_at = [step() for _ in shapes], random.random() < 0.5, 0
    for frame in range(FRAMES):
        if frame == changes_at and frame < FRAMES - 10:
            is_tied, changes_at = not is_tied, frame + random.randint(10, 25)
        for at, (shape, (dx, dy)) in enumerate(zip(shapes, steps, strict=True)):
            moved = [
                *shapes[:at],
                replace(shape, x=shape.x + dx, y=shape.y + dy),
                *shapes[at + 1 :],
            ]
            if Scene(moved, rope).is_clear():
                shapes = moved
            else:
                steps[at] = step()
        yield Scene(shapes, rope * is_tied)


def picture_of(scene, random):
    shapes = [replace(one, radius=0) if random.random() < HIDDEN else one for one in scene.shapes]
    return np.array(draw_scene(Scene(shapes, scene.relations), 40))


def true_shapes(graph, scene):
    """Entity id -> the position of the shape that it fits."""
    boxes = ((s.x - s.radius, s.y - s.radius, s.x + s.radius, s.y + s.radius) for s in scene.shapes)
    entities = tuple(Entity(0, one.kind, box) for one, box in zip(scene.shapes, boxes, strict=True))
    fits = match_entities(graph, SceneGraph(0, 0, entities))
    return {each.id: at for each, at in zip(graph.entities, fits, strict=True) if at is not None}


def true_intervals(scenes, subject, object_, negated):
    """(the subject's position, its frames)"""
    for at, shape in enumerate(scenes[0].shapes):
        holds = [
            any(s == at and one.shapes[o].kind == object_ for s, _, o in one.relations) != negated
            for one in scenes
        ]
        for is_on, frames in groupby(range(len(scenes)), holds.__getitem__):
            if is_on and shape.kind == subject:
                yield at, set(frames)


def judge(graphs, scenes, min_seconds):
    """An alert is right if it has a true one's subject, and a temporal IoU of 0.5 with it."""
    counts, fits = Counter(), list(map(true_shapes, graphs, scenes))
    for subject, object_ in set(permutations([one.kind for one in scenes[0].shapes[:2]])):
        for negated in False, True:
            true = list(true_intervals(scenes, subject, object_, negated))
            counts[negated, "true"] += len(true)
            rule = f"{subject} {'not ' * negated}{PREDICATE} {object_}"
            for alert in find_alerts(graphs, rule, min_seconds):
                frames = set(range(alert.first_frame - 1, alert.last_frame))
                [(at, _)] = Counter(fits[n].get(alert.subject_id) for n in frames).most_common(1)
                hits = [
                    t for t in true if t[0] == at and len(t[1] & frames) >= len(t[1] | frames) / 2
                ]
                counts[negated, "raised"] += 1
                if hits:
                    counts[negated, "right"] += 1
                    true.remove(hits[0])
    for at in range(len(scenes[0].shapes)):
        ids = [id_ for fit in fits for id_, shape in fit.items() if shape == at]
        counts.update(switches=max(len(list(groupby(ids))) - 1, 0), shapes=1)
    return counts


def measure(predictor, clips, seed):
    random, totals = Random(seed), {0: Counter(), 1: Counter()}
    for _ in range(clips):
        scenes, stream = list(random_clip(random)), predictor.stream()
        graphs = [stream(picture_of(scene, random), at / FPS) for at, scene in enumerate(scenes)]
        for seconds, counts in totals.items():
            counts.update(judge(graphs, scenes, seconds))
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights")
    parser.add_argument("--clips", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    totals = measure(Predictor(args.weights), args.clips, args.seed)
    rows = [
        ("not" * negated, seconds, true, right / raised, right / true)
        for negated in (False, True)
        for seconds, counts in totals.items()
        for true, raised, right in [[counts[negated, key] for key in ("true", "raised", "right")]]
    ]
    print(tabulate(rows, ["rule", "least seconds", "true", "precision", "recall"], floatfmt=".2f"))
    print(f"{totals[0]['switches']} id switches among {totals[0]['shapes']} shapes")
