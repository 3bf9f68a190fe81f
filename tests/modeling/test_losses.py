import json
from dataclasses import replace

import msgspec
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torchvision import ops

from relation_det.modeling import boxes
from relation_det.modeling.losses.targets import TargetBuilder, Targets, Totals
from relation_det.modeling.matcher import HungarianMatcher
from tests.tiny import VOCABULARY, random_sample, tiny_model

GOLDEN_NAMES = {
    "object_class": ("object_logits", "object_classes", torch.long),
    "predicate_class": ("predicate_logits", "predicates", torch.float),
    "subject_box": ("subject_boxes", "subject_boxes", torch.float),
    "object_box": ("object_boxes", "object_boxes", torch.float),
}


@pytest.mark.parametrize("number", range(3))
def test_configured_as_qpic_we_give_its_matches_and_losses(shared, number):
    case = json.loads((shared / "golden/loss/qpic.json").read_text())["cases"][number]
    one_subject = msgspec.structs.replace(VOCABULARY, triplet_counts=[(0, 0, 1, 1)])
    terms = tiny_model("hico/qpic_R_50", vocabulary=one_subject).criterion.pair_terms
    outputs, values = {}, {}
    for name, (output, target, dtype) in GOLDEN_NAMES.items():
        outputs[name] = torch.tensor(case[output])[None]
        row = () if dtype is torch.long else outputs[name].shape[-1:]
        own = [torch.tensor(one[target], dtype=dtype).view(-1, *row) for one in case["targets"]]
        values[name] = pad_sequence([*own, torch.zeros(1, *row, dtype=dtype)], True)[:-1]
    counts = [len(one["object_classes"]) for one in case["targets"]]

    match = HungarianMatcher(terms)(outputs, Targets(values, counts))
    for picture, expected in enumerate(case["matches"]):
        assert match.query[match.picture == picture].tolist() == expected["queries"]
        assert match.target[match.picture == picture].tolist() == expected["targets"]

    totals = Totals(len(counts), sum(counts), int(values["predicate_class"].sum()), 0)
    of_objects, of_predicates, of_boxes = terms

    def loss(term, name):
        return term.loss(outputs, values, match, totals)[name].item()

    losses = {
        "object_class": loss(of_objects, "object_class"),
        "predicate_focal": loss(of_predicates, "predicate_class"),
        "predicate_bce": loss(
            replace(of_predicates, focal=False, per_label=False), "predicate_class"
        ),
    }
    for role in ("subject", "object"):
        alone = replace(of_boxes, boxes={f"{role}_box": f"{role}_box"})
        losses |= {f"{role}_l1": loss(alone, "l1") / 2.5, f"{role}_giou": loss(alone, "giou")}
    assert losses == pytest.approx(case["losses"], rel=1e-4)


@given(st.integers(0, 1000))
def test_overlaps_equal_torchvision(seed):
    first, second = torch.rand(2, 6, 4, generator=torch.Generator().manual_seed(seed)) + 0.01
    corners = [ops.box_convert(one, "cxcywh", "xyxy") for one in (first, second)]
    torch.testing.assert_close(boxes.iou(first[:, None], second), ops.box_iou(*corners))
    expected = ops.generalized_box_iou(*corners)
    torch.testing.assert_close(boxes.generalized_iou(first[:, None], second), expected)


@pytest.mark.parametrize(("threshold", "region"), [(1, [0, 0, 3, 2]), (0.2, [1, 0, 2, 2])])
def test_relation_region_is_union_or_intersection(threshold, region):
    first, second = boxes.from_corners(torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2]]))
    assert boxes.to_corners(boxes.relation_region(first, second, threshold)).tolist() == region


def test_several_predicates_on_a_pair_make_one_target_or_several():
    sample = random_sample(0, relations=[(0, 0, 1), (0, 2, 1), (0, 2, 1), (2, 1, 0)])
    by_pair, _ = TargetBuilder(4, multi_label=True)([sample], "cpu")
    assert by_pair.values["predicate_class"].tolist() == [[[1, 0, 1, 0], [0, 1, 0, 0]]]
    types = {(0, 0, 1): 0, (2, 1, 0): 1}
    by_triplet, _ = TargetBuilder(4, multi_label=False, triplet_types=types)([sample], "cpu")
    assert by_triplet.values["predicate_class"].tolist() == [[0, 2, 1]]
    assert by_triplet.values["triplet_class"].tolist() == [[0, 2, 1]]
    corners = boxes.to_corners(by_triplet.values["object_box"][0]) * torch.tensor([96, 64] * 2)
    torch.testing.assert_close(corners, sample["instances"].gt_boxes.tensor[[1, 1, 0]])
