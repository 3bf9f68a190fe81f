"""The protocols, as settings of the matching core. docs/evaluation.md gives the rules."""

from dataclasses import replace

from relation_det.metrics import overlaps, selection
from relation_det.metrics.matching import Assignment, Criterion, best_free, best_or_nothing, hit_all
from relation_det.metrics.precision import PrecisionProtocol, Precisions
from relation_det.metrics.recall import Constraint, RecallProtocol, Recalls
from relation_det.utils.errors import InputError

Protocol = RecallProtocol | PrecisionProtocol
Outcome = Recalls | Precisions

# A recall such as 7/10 lands on a threshold, so the last bit of each counts.
NUMPY_TENTHS = tuple(i * 0.1 for i in range(11))
MATLAB_TENTHS = (*NUMPY_TENTHS[:5], 0.5, *(1 - i * 0.1 for i in range(4, -1, -1)))
_BOTH = "R", "mR"


def _vrd(assignment: Assignment) -> RecallProtocol:
    relationship = Criterion(overlaps.pair_overlap, 0.5, assignment)
    phrase = Criterion(overlaps.union_overlap, 0.5, assignment)
    constraints = tuple(
        Constraint(rule, {f"rel/{k}": relationship, f"phr/{k}": phrase})
        for k, rule in (("k1", selection.graph_constraint), ("k70", selection.best_70_of_pair))
    )
    return RecallProtocol(constraints, subsets={"": _BOTH, "unseen": _BOTH})


_ANY_PAIR = Criterion(overlaps.pair_overlap, 0.5, hit_all)
FREE_PAIR = Criterion(overlaps.pair_overlap, 0.5, best_free)
_AG = RecallProtocol(
    (
        Constraint(selection.best_of_each_group, {"with": _ANY_PAIR}),
        Constraint(selection.best_attention_and_confident, {"semi": _ANY_PAIR}),
        Constraint(selection.every_predicate, {"no": _ANY_PAIR}),
    ),
    subsets={"": _BOTH, "seen": _BOTH, "unseen": _BOTH},
    mean_over_images=True,
    directed=True,
)
_VG = RecallProtocol(
    (
        Constraint(selection.graph_constraint, {"with": _ANY_PAIR}),
        Constraint(selection.every_predicate, {"no": _ANY_PAIR}),
    ),
    subsets={"": _BOTH, "unseen": ("R",)},
    cutoffs=(20, 50, selection.MAX_RANK),
    mean_over_images=True,
    all_predicates=True,
)
_HICO = PrecisionProtocol(
    {"default": Criterion(overlaps.pair_overlap, 0.5, best_or_nothing)},
    MATLAB_TENTHS,
    marks=("rare", "unseen"),
    known_object=True,
)

PROTOCOLS: dict[str, Protocol] = {
    "vrd": _vrd(best_free),
    "vrd-reldn": _vrd(hit_all),
    "hico": _HICO,
    "hico-qpic": replace(
        _HICO,
        criteria={"default": Criterion(overlaps.qpic_overlap, 0.5, best_or_nothing)},
        recall_thresholds=NUMPY_TENTHS,
        known_object=False,
        limit=selection.MAX_RANK,
        skips_empty_images=True,
    ),
    "ag": _AG,
    "vg": _VG,
    "unrel": PrecisionProtocol(
        {
            "pair@0.3": Criterion(overlaps.pair_overlap, 0.3, best_free),
            "pair@0.5": FREE_PAIR,
            "union@0.3": Criterion(overlaps.union_overlap, 0.3, best_free),
            "subject@0.3": Criterion(overlaps.subject_overlap, 0.3, best_free),
        },
        recall_thresholds=None,
        marks=("unseen",),
        merges_repeats=True,
    ),
}

MODES = "sgdet", "sgcls", "predcls"  # given the picture; also the boxes; also their classes
_PREDICATE_DETECTION = RecallProtocol(
    (Constraint(selection.graph_constraint, {"rel/k1": FREE_PAIR}),),
    subsets={"": ("R",), "unseen": ("R",)},
    mode="predcls",
    gives_pairs=True,
)
_WITH_GIVEN_BOXES = {("vrd", "predcls"): _PREDICATE_DETECTION} | {
    (name, mode): replace(rules, mode=mode)
    for name, rules in (("ag", _AG), ("vg", _VG))
    for mode in MODES[1:]
}


def protocol_name(typed: str) -> str:
    if (name := str(typed).strip().lower().replace("_", "-")) not in PROTOCOLS:
        raise InputError(f"there is no protocol {typed!r}. Choose from {', '.join(PROTOCOLS)}.")
    return name


def mode_name(typed: str) -> str:
    if (name := str(typed).strip().lower()) not in MODES:
        raise InputError(f"there is no mode {typed!r}. Choose from {', '.join(MODES)}.")
    return name


def has_mode(protocol: str, mode: str) -> bool:
    return mode == "sgdet" or (protocol_name(protocol), mode) in _WITH_GIVEN_BOXES


def find_protocol(name: str, mode: str = "sgdet") -> Protocol:
    name, mode = protocol_name(name), mode_name(mode)
    if not has_mode(name, mode):
        others = ", ".join(other for other in PROTOCOLS if has_mode(other, mode))
        raise InputError(f"the protocol {name} has no mode {mode}. These have: {others}.")
    return PROTOCOLS[name] if mode == "sgdet" else _WITH_GIVEN_BOXES[name, mode]
