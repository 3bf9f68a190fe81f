"""The cascade detector, its loss and its optimiser."""

from collections import defaultdict

import pytest
import torch
from torchvision.ops import box_iou

from relation_det.engine.muon import muon_step, suits_muon
from relation_det.modeling.boxes import from_corners, iou, shifted, to_corners
from relation_det.modeling.cascade.coco_cues import CocoCues, deltas_to
from relation_det.modeling.cascade.detector import CascadeDetector, best_entities, final_guesses
from relation_det.modeling.cascade.pooling import Bins, box_weights, grid_points
from relation_det.modeling.cascade.proposals import Guesses
from relation_det.modeling.layers.tokens import DetrOutput, FrozenOutput
from relation_det.modeling.losses.cascade import CascadeLoss
from relation_det.modeling.networks.entities import GivenBoxes

LOSS = CascadeLoss(1.0, 0.5, 2.0, anchors_per_box=6, least_iou=0.35)
LOOKS = torch.randn(2, 658, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("size", [0.05, 0.2, 0.45])
def test_each_bin_reads_the_place_where_it_lies(size):
    """On a map whose cells hold their own coordinates."""
    places = grid_points(30, 40, torch.zeros(())).view(1, 30, 40, 2)
    box = torch.tensor([[[0.45, 0.55, size, size * 0.8]]])
    expected = box[..., :2] + (grid_points(4, 4, box) - 0.5) * box[..., 2:]
    bins = Bins.over(box, 1, 4, places)
    torch.testing.assert_close(bins.of_shared(places).view(1, 16, 2), expected, atol=4e-3, rtol=0)
    across = bins.of_own(places[..., 0].reshape(1, 1, -1)).flatten(1)
    torch.testing.assert_close(across, expected[..., 0], atol=4e-3, rtol=0)
    centre = box_weights(box, 0.6, places) @ places.flatten(1, 2)
    torch.testing.assert_close(centre, box[..., :2], atol=4e-3, rtol=0)


def test_a_bin_far_beyond_the_picture_is_empty():
    bins = Bins.over(torch.tensor([[[0.0, 0.5, 0.8, 0.2]]]), 1, 4, torch.zeros(1, 20, 20, 1))
    assert bins.in_picture()[0, 0, 0].tolist() == pytest.approx([0, 1, 1, 1])


def test_a_part_is_placed_in_the_person_who_holds_it():
    people = torch.tensor([[[0.2, 0.5, 0.2, 0.8], [0.7, 0.6, 0.4, 0.4]]])
    logits = torch.zeros(1, 2, 92).index_fill(2, torch.tensor(1), 20)
    cues = CocoCues.of(DetrOutput(people, logits, None), torch.tensor([-1, 1]), 2)
    hat, far = [0.7, 0.44, 0.1, 0.1], [0.45, 0.05, 0.02, 0.02]
    features = cues.as_parts(torch.tensor([[hat, far]]))[0]
    assert features[0, :3].tolist() == pytest.approx([1, 0, -0.4 * 3], abs=1e-4)
    assert features[0, 9:].abs().max() < 1e-4 and not features[1].any()
    classes, _ = cues.agreement(torch.cat([people[:, 1:], torch.tensor([[hat]])], 1))
    assert classes.flatten().tolist() == pytest.approx([0, 1, 0, 0], abs=1e-4)
    torch.testing.assert_close(shifted(people, deltas_to(people.flip(1), people)), people.flip(1))


def test_the_best_entities_are_those_of_a_plain_soft_nms():
    torch.manual_seed(0)
    boxes = torch.cat([torch.rand(1, 12, 2) * 0.2 + 0.4, torch.rand(1, 12, 2) * 0.2 + 0.2], -1)
    guesses = Guesses(boxes, torch.randn(1, 12, 3), torch.randn(1, 12))
    scores = guesses.class_logits[0].softmax(-1) * guesses.object_logits[0, :, None].sigmoid()
    overlaps, plain = box_iou(to_corners(boxes[0]), to_corners(boxes[0])), []
    for box in range(12):
        for label, score in enumerate(scores[box]):
            worst = max([0, *overlaps[box, scores[:, label] > score]])
            plain.append((float(score * min(max((0.75 - worst) / 0.5, 0), 1)), label, box))
    expected = sorted(plain, reverse=True)[:8]
    found, classes, scores = (one[0] for one in best_entities(guesses, 8))
    assert scores.tolist() == pytest.approx([row[0] for row in expected])
    assert classes.tolist() == [row[1] for row in expected]
    assert found.equal(boxes[0, [row[2] for row in expected]])


def scenes(count, side=6):
    """Noise, with one patch of either of two looks. DETR sees nothing."""
    low, classes = torch.randint(side - 2, (count, 1, 2)), torch.randint(2, (count, 1))
    corners = torch.cat([low, low + torch.randint(1, 3, (count, 1, 2))], -1)
    features = torch.randn(count, side, side, 658) * 0.3
    for one, (x1, y1, x2, y2), label in zip(features, corners[:, 0], classes[:, 0], strict=True):
        one[y1:y2, x1:x2] += LOOKS[label]
    nothing = torch.zeros(count, 2, 92).index_fill(2, torch.tensor(91), 20)
    detr = DetrOutput(torch.full((count, 2, 4), 0.5), nothing, None)
    maps = (torch.randn(count, c, side * k, side * k) for c, k in ((3, 4), (64, 2)))
    real = torch.ones(count, 1, dtype=torch.bool)
    truth = GivenBoxes(from_corners(corners / side), classes, None, real)
    return FrozenOutput(features.permute(0, 3, 1, 2), detr, *maps), truth


def losses(outputs, truth, count):
    return LOSS(outputs, truth.boxes, truth.classes, truth.mask.float(), count)


def test_it_learns_to_find_and_name_things_in_new_pictures():
    torch.manual_seed(0)
    detector = CascadeDetector(32, [None, None], stages=1, proposals=6, detr_proposals=1)
    optimizer = torch.optim.Adam(detector.parameters(), 3e-3)
    for _ in range(90):
        frozen, truth = scenes(4)
        optimizer.zero_grad()
        sum(losses(detector(frozen, truth), truth, 4).values()).backward()
        optimizer.step()
    assert all(one.grad is not None for one in detector.parameters())
    frozen, truth = scenes(20)
    boxes, classes, _ = best_entities(final_guesses(detector(frozen)), 1)
    assert ((iou(boxes, truth.boxes) > 0.5) & (classes == truth.classes)).float().mean() >= 0.8


def test_the_loss_adds_up_over_pictures_and_padding_teaches_nothing():
    torch.manual_seed(0)
    frozen, truth = scenes(3)
    truth.mask[2] = False
    outputs = CascadeDetector(32, [None, 1], 2, 6, 2)(frozen, truth)

    def of_picture(at):
        own = {k: v[:, at] if k.startswith("stage") else v[at] for k, v in outputs.items()}
        one = GivenBoxes(truth.boxes[at], truth.classes[at], None, truth.mask[at])
        return losses(own | {"anchors": outputs["anchors"]}, one, 2)

    parts = [of_picture(slice(at, at + 1)) for at in range(3)]
    for name, whole in losses(outputs, truth, 2).items():
        torch.testing.assert_close(sum(part[name] for part in parts), whole)
        assert whole > 0 and (parts[2][name] > 0) == name.endswith("object")


@pytest.mark.parametrize("shape", [(16, 40), (40, 16), (16, 4, 3, 3)])
def test_muon_steps_as_pytorchs_does(shape):
    torch.manual_seed(0)
    ours = torch.randn(shape)
    first, theirs, state = ours.clone(), ours.flatten(1).clone(), defaultdict(dict)
    rates = {"lr": 0.1, "weight_decay": 0.1}
    reference = torch.optim.Muon(
        [theirs], **rates, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"
    )
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.flatten(1).clone()
        muon_step({"params": [ours], **rates}, state)
        reference.step()
    assert suits_muon(ours) and ours.grad is None
    assert (ours.flatten(1) - theirs).norm() < 0.03 * (ours - first).norm()
