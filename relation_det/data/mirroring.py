"""What a horizontal flip does to classes and predicates."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from relation_det.data.dataset import Record

_SIDE = re.compile(r"left|right", re.IGNORECASE)
NO_MIRROR_IMAGE = -1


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
    """Predicates whose subject is nearly always on the same side, whatever they are called."""
    counts: Counter[int] = Counter()
    balance: Counter[int] = Counter()
    for record in records:
        across = [box["bbox"][0] + box["bbox"][2] for box in record["annotations"]]
        for subject, predicate, object_ in record["relations"]:
            counts[predicate] += 1
            balance[predicate] += (across[subject] > across[object_]) - (
                across[subject] < across[object_]
            )
    return [
        predicate for predicate, count in counts.items() if abs(balance[predicate]) > 0.7 * count
    ]
