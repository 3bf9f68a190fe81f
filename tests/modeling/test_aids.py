"""The parts that the quick and finetune configs add."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from relation_det.modeling.backbones.look_alikes import GAIN, look_alike_extents
from relation_det.modeling.frequency import FrequencyPrior
from relation_det.modeling.layers.heads import LabelSpace
from relation_det.modeling.losses.criterion import match_queries
from relation_det.modeling.losses.targets import Targets
from relation_det.modeling.losses.terms import BoxTerm, OverlapGate
from relation_det.modeling.networks.entities import Entities
from relation_det.modeling.pairs import PairReader, Pairs
from tests.tiny import VOCABULARY, random_sample, tiny_model

LEFT, NEARLY_LEFT, RIGHT = [0.2, 0.5, 0.2, 0.2], [0.21, 0.5, 0.2, 0.2], [0.8, 0.5, 0.2, 0.2]


def test_a_duplicate_entity_gives_way_to_a_weaker_one_elsewhere_or_of_another_class():
    boxes = torch.tensor([[LEFT, NEARLY_LEFT, RIGHT, LEFT]])
    logits = torch.tensor([[[5.0, 0, 0], [4, 0, 0], [1, 0, 0], [0, 2, 0]]])
    best, _ = Entities(torch.arange(4.0).view(1, 4, 1), logits, boxes).best(3)
    assert best.embeddings.flatten().tolist() == [0, 3, 2]


def test_matching_can_repeat_a_target_and_leave_one_that_no_query_overlaps():
    names = {"subject_box": "subject_box", "object_box": "object_box"}
    outputs = dict.fromkeys(names, torch.tensor([[[[0.55, 0.5, 0.2, 0.2], NEARLY_LEFT, LEFT]]]))
    targets = Targets(dict.fromkeys(names, torch.tensor([[RIGHT, LEFT]])), [2])
    boxes = BoxTerm(names, 1, 1)

    def matched(terms, repeats):
        match = match_queries(terms, outputs, targets, repeats)
        return list(zip(match.query.tolist(), match.target.tolist(), strict=True))

    assert matched([boxes], 1) == [(0, 0), (2, 1)]
    assert matched([boxes], 2) == [(0, 0), (1, 1), (2, 1)]
    assert matched([boxes, OverlapGate("", 0.5)], 1) == [(2, 1)]


@given(st.integers(0, 2), st.integers(0, 2))
def test_the_frequency_prior_leaves_every_triplet_possible(subject, object_):
    factors = FrequencyPrior(VOCABULARY, 1.0)(torch.tensor(subject), torch.tensor(object_))
    assert factors.min() > 0 and factors.max() == 1
    seen = [p for s, p, o, _ in VOCABULARY.triplet_counts if (s, o) == (subject, object_)]
    assert not seen or factors.argmax() == seen[0]


@torch.no_grad()
def test_more_classes_per_box_add_rows_below_each_querys_best():
    def rows(classes):
        model = tiny_model("quick/dds_tiny", "MODEL.RELATION.CLASSES_PER_BOX", classes).eval()
        return model.reader(model.run_network([random_sample(0)]))

    one, every = rows(1), rows(3)
    torch.testing.assert_close(one, type(one)(*(field[:, ::9] for field in every)))
    chances = (every.subject_scores * every.object_scores).view(-1, 9)
    assert chances.sum(1).tolist() == pytest.approx([1] * 12, abs=1e-4)
    assert (
        len(
            set(
                zip(
                    every.subject_classes[0, :9].tolist(),
                    every.object_classes[0, :9].tolist(),
                    strict=True,
                )
            )
        )
        == 9
    )


def test_only_a_repeat_of_a_better_pairs_triplet_and_boxes_is_scaled_down():
    # The best row is the third. The first repeats it; each of the others differs in one thing.
    subjects = [NEARLY_LEFT, RIGHT, LEFT, LEFT, LEFT, LEFT]
    objects = [RIGHT, RIGHT, RIGHT, LEFT, RIGHT, RIGHT]
    predicates = F.one_hot(torch.tensor([0, 0, 0, 0, 1, 0]), 4) * 4.0 - 3
    predicates[2] += 1
    outputs = {
        "subject_box": torch.tensor(subjects),
        "object_box": torch.tensor(objects),
        "subject_class": F.one_hot(torch.tensor([0] * 6), 4) * 9.0,
        "object_class": F.one_hot(torch.tensor([1, 1, 1, 1, 1, 2]), 4) * 9.0,
        "predicate_class": predicates,
    }
    outputs = {name: values[None, None] for name, values in outputs.items()}
    plain, scaled = (
        PairReader(VOCABULARY, LabelSpace(3, 4, True), [""], duplicate_factor=factor)(outputs)
        for factor in (1, 0.25)
    )
    ratios = scaled.predicate_scores[0] / plain.predicate_scores[0]
    assert ratios.tolist() == [[0.25] * 4] + [[1] * 4] * 5


def test_look_alikes_give_the_box_of_a_patch_and_survive_a_blank_picture():
    features = torch.zeros(2, 20, 20)
    features[0, 2:8, 10:18] = 1
    extents = look_alike_extents(features)[:6, 3, 11] / GAIN
    centre = extents[2:4] / 8 + torch.tensor([11.5, 3.5]) / 20
    assert centre.tolist() == pytest.approx([0.7, 0.25], abs=0.01)
    assert (extents[4:] - 1.5).sigmoid().tolist() == pytest.approx([0.4, 0.3], abs=0.01)
    assert look_alike_extents(torch.ones(2, 1, 1)).isfinite().all()


def test_of_duplicates_with_equal_scores_the_first_is_kept():
    boxes, classes = torch.tensor([[[0.1, 0.1, 0.5, 0.5]] * 3]), torch.zeros(1, 3, dtype=torch.long)
    scores = torch.ones(1, 3)
    pairs = Pairs(boxes, boxes, classes, classes, scores, scores, scores[..., None])
    assert pairs.duplicates().tolist() == [[False, True, True]]
