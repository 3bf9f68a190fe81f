"""The six protocols, as settings of the matching core. docs/evaluation.md gives the rules."""

from dataclasses import replace

from relation_det.metrics import overlaps, selection
from relation_det.metrics.matching import Assignment, Criterion, best_free, best_or_nothing, hit_all
from relation_det.metrics.precision import PrecisionProtocol, Precisions
from relation_det.metrics.recall import Mode, RecallProtocol, Recalls
from relation_det.utils.errors import InputError

Protocol = RecallProtocol | PrecisionProtocol
Outcome = Recalls | Precisions

# A recall such as 7/10 lands on a threshold, so the last bit of each counts.
NUMPY_TENTHS = tuple(i * 0.1 for i in range(11))
MATLAB_TENTHS = (*NUMPY_TENTHS[:5], 0.5, *(1 - i * 0.1 for i in range(4, -1, -1)))


def _vrd(assignment: Assignment) -> RecallProtocol:
    relationship = Criterion(overlaps.pair_overlap, 0.5, assignment)
    phrase = Criterion(overlaps.union_overlap, 0.5, assignment)
    modes = tuple(
        Mode(rule, {f"rel/{k}": relationship, f"phr/{k}": phrase})
        for k, rule in (("k1", selection.graph_constraint), ("k70", selection.best_70_of_pair))
    )
    return RecallProtocol(modes, subsets=("unseen",))


_AG = Criterion(overlaps.pair_overlap, 0.5, hit_all)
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
    "ag": RecallProtocol(
        (
            Mode(selection.best_of_each_group, {"with": _AG}),
            Mode(selection.best_attention_and_confident, {"semi": _AG}),
            Mode(selection.every_predicate, {"no": _AG}),
        ),
        subsets=("seen", "unseen"),
        mean_over_images=True,
        directed=True,
    ),
    "unrel": PrecisionProtocol(
        {
            "pair@0.3": Criterion(overlaps.pair_overlap, 0.3, best_free),
            "pair@0.5": Criterion(overlaps.pair_overlap, 0.5, best_free),
            "union@0.3": Criterion(overlaps.union_overlap, 0.3, best_free),
            "subject@0.3": Criterion(overlaps.subject_overlap, 0.3, best_free),
        },
        recall_thresholds=None,
        marks=("unseen",),
        merges_repeats=True,
    ),
}


def find_protocol(name: str) -> Protocol:
    if (key := str(name).strip().lower().replace("_", "-")) not in PROTOCOLS:
        raise InputError(f"there is no protocol {name!r}. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[key]
