"""The parts that the quick and finetune configs add."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from relation_det.modeling.backbones.self_similarity import GAIN, self_similarity_boxes
from relation_det.modeling.layers.heads import LabelSpace
from relation_det.modeling.losses.targets import Targets
from relation_det.modeling.losses.terms import BoxTerm, OverlapGate
from relation_det.modeling.matcher import HungarianMatcher
from relation_det.modeling.networks.entities import Entities
from relation_det.modeling.readout import Readout, SharedBoxReadout
from relation_det.postprocess.duplicates import find_duplicates
from relation_det.postprocess.frequency import FrequencyPrior
from relation_det.postprocess.post_processor import Candidates, PostProcessor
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
        match = HungarianMatcher(terms, repeats)(outputs, targets)
        return list(zip(match.query.tolist(), match.target.tolist(), strict=True))

    assert matched([boxes], 1) == [(0, 0), (2, 1)]
    assert matched([boxes], 2) == [(0, 0), (1, 1), (2, 1)]
    assert matched([boxes, OverlapGate("", 0.5)], 1) == [(2, 1)]


@given(st.integers(0, 2), st.integers(0, 2))
def test_the_frequency_prior_leaves_every_triplet_possible(subject, object_):
    factors = FrequencyPrior(VOCABULARY, 1.0)(subject, object_)
    assert factors.min() > 0 and factors.max() == 1
    seen = [p for s, p, o, _ in VOCABULARY.triplet_counts if (s, o) == (subject, object_)]
    assert not seen or factors.argmax() == seen[0]


@torch.no_grad()
def test_more_classes_per_box_add_rows_below_each_querys_best():
    def read(classes):
        model = tiny_model("quick/dds_tiny", "MODEL.RELATION.CLASSES_PER_BOX", classes).eval()
        return model.read(model.run_network([random_sample(0)]), 0, random_sample(0))

    (one, queries), (every, origins) = read(1), read(3)
    for row, query in enumerate(queries):
        chances = every.pair_scores()[origins == query]
        assert (len(chances), chances.sum()) == (9, pytest.approx(1, abs=1e-4))
        assert chances[0] == one.pair_scores()[row]
        assert len(set(map(tuple, every.detections.labels[every.pairs[origins == query]]))) == 9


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
    candidates = Candidates(*map(np.asarray, Readout(LabelSpace(3, 4, True), [""])(outputs, 0)))
    scaled, origins = PostProcessor(VOCABULARY, duplicate_factor=0.25).rank(candidates)
    ratios = scaled.predicate_scores[np.argsort(origins)] / candidates.predicate_scores
    assert ratios.tolist() == [[0.25] * 4] + [[1] * 4] * 5


def test_an_entity_has_one_box_in_all_its_pairs_which_its_surest_pair_decides_most():
    outputs = {
        "subject_box": torch.tensor([LEFT, NEARLY_LEFT]),
        "object_box": torch.tensor([RIGHT, RIGHT]),
        "subject_class": torch.zeros(2, 4),
        "object_class": torch.zeros(2, 4),
        "predicate_class": torch.tensor([[0.75] * 4, [0.25] * 4]).logit(),
    }
    outputs = {name: values[None, None] for name, values in outputs.items()}
    outputs |= {
        "pair_indices": torch.tensor([[[2, 0], [2, 1]]]),
        "selected_boxes": torch.zeros(1, 3, 4),
    }
    candidates = SharedBoxReadout(LabelSpace(3, 4, True), [""])(outputs, 0)
    assert candidates.pairs.tolist() == [[2, 0], [2, 1]]
    assert candidates.boxes[2].tolist() == pytest.approx([0.1025, 0.4, 0.3025, 0.6])


def test_look_alikes_give_the_box_of_a_patch_and_survive_a_blank_picture():
    features = torch.zeros(2, 20, 20)
    features[0, 2:8, 10:18] = 1
    extents = self_similarity_boxes(features)[:6, 3, 11] / GAIN
    centre = extents[2:4] / 8 + torch.tensor([11.5, 3.5]) / 20
    assert centre.tolist() == pytest.approx([0.7, 0.25], abs=0.01)
    assert (extents[4:] - 1.5).sigmoid().tolist() == pytest.approx([0.4, 0.3], abs=0.01)
    assert self_similarity_boxes(torch.ones(2, 1, 1)).isfinite().all()


@pytest.mark.parametrize("xp", [np, torch])
def test_of_duplicates_with_equal_scores_the_first_is_kept(xp):
    boxes, ones = xp.asarray([[0.1, 0.1, 0.5, 0.5]] * 3), xp.ones(3)
    assert find_duplicates(ones, [ones], [boxes], 0.5, xp).tolist() == [False, True, True]
