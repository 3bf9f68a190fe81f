"""Random scenes of shapes, whose relations cannot be read off the boxes alone."""

import math
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from random import Random

SIZE = 128
SHAPES = ["circle", "square", "triangle", "diamond", "cross"]
COLOURS = ["#e6443b", "#3cb44b", "#4373e8", "#f5d022", "#c24fe0", "#35d0d8", "#f58a31"]
# A rope or an arrow is drawn between two shapes; matching shapes have the same colour.
PHOTO_PREDICATES = ["tied to", "points at", "matches", "above"]
# A moving shape is joined to a still one by the same line, whichever way it moves.
CLIP_PREDICATES = ["approaches", "leaves"]
CLIP_FRAMES = 4
MOST_RELATIONS = 8


@dataclass(frozen=True)
class Shape:
    kind: str
    colour: str
    x: float
    y: float
    radius: float

    def gap_to(self, other: "Shape") -> float:
        return max(abs(self.x - other.x), abs(self.y - other.y)) - self.radius - other.radius


@dataclass
class Scene:
    shapes: list[Shape]
    relations: list[tuple[int, str, int]]

    def triplet_types(self) -> set[tuple[str, str, str]]:
        return {(self.shapes[s].kind, p, self.shapes[o].kind) for s, p, o in self.relations}

    def is_clear(self) -> bool:
        """Shapes lie apart and in the picture; no line is hidden or runs through a shape."""
        shapes = self.shapes
        lines = [
            (shapes[s], shapes[o]) for s, p, o in self.relations if p not in ("matches", "above")
        ]
        return (
            all(min(s.x, s.y, SIZE - s.x, SIZE - s.y) >= s.radius for s in shapes)
            and all(first.gap_to(second) > 2 for first, second in combinations(shapes, 2))
            and all(start.gap_to(end) > 12 for start, end in lines)
            and not any(
                _crosses(*line, other) for line in lines for other in shapes if other not in line
            )
        )


def _crosses(start: Shape, end: Shape, other: Shape) -> bool:
    dx, dy = end.x - start.x, end.y - start.y
    along = ((other.x - start.x) * dx + (other.y - start.y) * dy) / (dx * dx + dy * dy)
    along = min(max(along, 0), 1)
    nearest = start.x + along * dx, start.y + along * dy
    return math.dist(nearest, (other.x, other.y)) < other.radius + 2


def _random_shape(random: Random) -> Shape:
    radius = random.uniform(8, 14)
    x, y = (random.uniform(radius, SIZE - radius) for _ in range(2))
    return Shape(random.choice(SHAPES), random.choice(COLOURS), x, y, radius)


def random_photo(random: Random) -> list[Scene]:
    """A clip of one frame."""
    count = random.randint(3, 5)
    while True:
        shapes = [_random_shape(random) for _ in range(count)]
        relations = []
        for pair in random.sample(list(combinations(range(count), 2)), random.randint(1, 2)):
            first, second = random.sample(pair, 2)
            if random.random() < 0.5:
                relations.append((first, "points at", second))
            else:
                relations += [(first, "tied to", second), (second, "tied to", first)]
        for (i, one), (j, other) in permutations(enumerate(shapes), 2):
            if one.colour == other.colour:
                relations.append((i, "matches", j))
            if one.y < other.y and abs(one.x - other.x) < min(one.radius, other.radius):
                relations.append((i, "above", j))
        scene = Scene(shapes, relations)
        if len(relations) <= MOST_RELATIONS and scene.is_clear():
            return [scene]


def random_clip(random: Random) -> list[Scene]:
    """One or two shapes move towards or away from a partner.

    The direction is drawn last, after a path that is clear both ways. So from the second frame
    on, approaching and leaving show the same places, in opposite order.
    """
    movers = random.randint(1, 2)
    while True:
        shapes = [_random_shape(random) for _ in range(2 * movers + random.randint(0, 1))]
        speeds = [random.uniform(4, 7) for _ in range(movers)]
        links = [(2 * n, "approaches", 2 * n + 1) for n in range(movers)]
        if all(Scene(_moved(shapes, speeds, time), links).is_clear() for time in range(-2, 3)):
            break
    signs = [random.choice([1, -1]) for _ in range(movers)]
    speeds = [speed * sign for speed, sign in zip(speeds, signs, strict=True)]
    relations = [(2 * n, CLIP_PREDICATES[sign < 0], 2 * n + 1) for n, sign in enumerate(signs)]
    return [Scene(_moved(shapes, speeds, frame - 2), relations) for frame in range(CLIP_FRAMES)]


def _moved(shapes: list[Shape], speeds: list[float], time: int) -> list[Shape]:
    """Shape 2n goes towards shape 2n + 1 at speed n."""
    moved = list(shapes)
    for n, speed in enumerate(speeds):
        mover, goal = shapes[2 * n], shapes[2 * n + 1]
        share = speed * time / math.dist((mover.x, mover.y), (goal.x, goal.y))
        x, y = mover.x + (goal.x - mover.x) * share, mover.y + (goal.y - mover.y) * share
        moved[2 * n] = replace(mover, x=x, y=y)
    return moved
