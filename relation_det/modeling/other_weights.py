"""Weights of a user's own, such as a pretrained backbone's, placed by their names."""

from collections import Counter, defaultdict

from torch import Tensor, nn

from relation_det.utils.errors import InputError

# How many wrappers, such as "module.backbone.bottom_up.", may stand before a name.
MOST_WRAPPERS = 3


def _splits(name: str) -> list[tuple[str, str]]:
    parts = name.split(".")
    cuts = range(min(MOST_WRAPPERS, len(parts) - 1) + 1)
    return [("".join(f"{part}." for part in parts[:cut]), ".".join(parts[cut:])) for cut in cuts]


def place_by_name(model: nn.Module, stored: dict[str, Tensor], source: str) -> dict[str, Tensor]:
    """`stored` under the model's names, by the one change of prefix that fits most of them.

    What has no place, such as a classifier, is left out. But most of the part that they fill must
    be there, or they are another network's, which shares a few names by chance.
    """
    own, places = model.state_dict(), defaultdict(list)
    for name, value in own.items():
        for prefix, rest in _splits(name):
            places[rest, value.shape].append(prefix)
    fits = Counter(
        (theirs, ours)
        for name, value in stored.items()
        for theirs, rest in _splits(name)
        for ours in places.get((rest, value.shape), ())
    )
    # Of equal fits, the narrowest.
    theirs, ours = max(fits, key=lambda both: (fits[both], len(both[1])), default=("", ""))
    renamed = {ours + n.removeprefix(theirs): v for n, v in stored.items() if n.startswith(theirs)}
    found = {name: value for name, value in renamed.items() if name in own}
    backbone = {name: own[name] for name in own if name.startswith("backbone.")}
    filled = sum(value.numel() for name, value in found.items() if value.shape == own[name].shape)
    if not found or filled < min(_size(stored), _size(backbone)) / 2:
        examples = [next(iter(names), "none") for names in (stored, backbone)]
        raise InputError(
            f"{source}: is not a checkpoint of relation_det, DETR or QPIC, and its names, such as "
            f"{examples[0]}, are not the backbone's, such as {examples[1]}."
        )
    return found


def _size(weights: dict[str, Tensor]) -> int:
    return sum(value.numel() for value in weights.values())
