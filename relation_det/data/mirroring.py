"""What a horizontal flip does to classes and predicates."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from relation_det.data.dataset import Record, RelationDataset
from relation_det.utils.errors import InputError

_SIDE = re.compile(r"left|right", re.IGNORECASE)
NO_MIRROR_IMAGE = -1
# One-sided: 85% lie on one side, in enough photos that chance would do so once in a hundred.
LEAST_BALANCE, SIGNIFICANCE = 0.7, 0.01


class Mirror(NamedTuple):
    """What each class and predicate becomes in a flipped picture."""

    things: list[int]
    predicates: list[int]

    def suits(self, record: Record) -> bool:
        things = (self.things[box["category_id"]] for box in record["annotations"])
        predicates = (self.predicates[p] for _, p, _ in record["relations"])
        return NO_MIRROR_IMAGE not in things and NO_MIRROR_IMAGE not in predicates


def find_mirror(datasets: Sequence[RelationDataset], twins: Sequence[Sequence[str]] = ()) -> Mirror:
    """For training sets with the same classes. `twins` are further names that a flip swaps."""
    if not datasets:
        raise InputError("a flip depends on the labels. Set DATASETS.TRAIN.")
    things, predicates = datasets[0].thing_classes, datasets[0].predicate_classes
    for pair in twins:
        if not isinstance(pair, list | tuple) or sum(n in things + predicates for n in pair) != 2:
            raise InputError(
                f"MODEL.RELATION.TRAIN.MIRRORED_NAMES: {pair!r} is not a pair of classes."
            )
    one_sided = one_sided_predicates(record for one in datasets for record in one.records)
    return Mirror(mirror_images(things, twins), mirror_images(predicates, twins, one_sided))


def mirror_images(
    names: Sequence[str], pairs: Iterable[Sequence[str]] = (), one_sided: Iterable[int] = ()
) -> list[int]:
    """What each class becomes in a mirror: itself, its twin, or NO_MIRROR_IMAGE."""
    twin_of = {first: second for pair in pairs for first, second in (pair, pair[::-1])}
    position = {name.casefold(): index for index, name in enumerate(names)}
    mirrored = []
    for index, name in enumerate(names):
        swapped = _SIDE.sub(lambda side: "right" if side[0].lower() == "left" else "left", name)
        twin = twin_of.get(name, swapped)
        # "bright" has no twin, and needs none.
        sided = {"left", "right"} & {
            word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
        }
        without_twin = NO_MIRROR_IMAGE if sided else index
        mirrored.append(index if twin == name else position.get(twin.casefold(), without_twin))
    for index in one_sided:
        if mirrored[index] == index:
            mirrored[index] = NO_MIRROR_IMAGE
    return mirrored


def one_sided_predicates(records: Iterable[Record]) -> list[int]:
    """Predicates whose subject is nearly always on the same side, whatever they are called.

    Each photo or video votes once, since its relations tend to lie alike.
    """
    from scipy.special import bdtr

    sides: dict[int, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, record in enumerate(records):
        across = [box["bbox"][0] + box["bbox"][2] for box in record["annotations"]]
        clip = record.get("video_id", ("photo", position))
        for s, predicate, o in record["relations"]:
            sides[predicate][clip].append((across[s] > across[o]) - (across[s] < across[o]))

    def is_one_sided(votes: list[float]) -> bool:
        balance = abs(sum(votes))
        by_chance = 2 * bdtr(int((len(votes) - balance) / 2), len(votes), 0.5)
        return balance > LEAST_BALANCE * len(votes) and by_chance < SIGNIFICANCE

    return [p for p, clips in sides.items() if is_one_sided([*map(fmean, clips.values())])]
