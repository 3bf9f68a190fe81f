"""What must hold for both papers' models, in one stage and in two."""

import msgspec
import pytest
import torch
import torch.nn.functional as F
from detectron2.structures import Instances

from relation_det.modeling.attention_maps import attention_maps
from relation_det.modeling.layers.tokens import ImageFeatures
from tests.tiny import MODELS, VOCABULARY, random_sample, tiny_model


@pytest.fixture(params=MODELS)
def model(request):
    return tiny_model(request.param).train()


def test_permuting_targets_leaves_the_loss_unchanged(model):
    sample = random_sample(0)
    order = [2, 0, 3, 1]
    relations = [(order.index(s), p, order.index(o)) for s, p, o in reversed(sample["relations"])]
    permuted = {**sample, "instances": sample["instances"][order], "relations": relations}
    torch.testing.assert_close(model([sample]), model([permuted]))


@torch.no_grad()
def test_padding_beside_the_features_changes_nothing(model):
    model.eval()
    shapes = model.backbone.output_shape()
    sizes = [(-(-200 // stride), -(-135 // stride)) for stride in model.strides.values()]
    maps = [
        torch.randn(1, shapes[name].channels, *size, device=model.device)
        for name, size in zip(model.strides, sizes, strict=True)
    ]
    padded = [F.pad(level, (0, 5, 0, 2), value=7.0) for level in maps]
    extents = [torch.tensor([size], device=model.device).float() for size in sizes]

    def read(*features):
        return model.readout(model.network(ImageFeatures(model.input_projection(*features))), 0)

    alone, beside, unmasked = read(maps), read(padded, extents), read(padded)
    torch.testing.assert_close(beside, alone, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(unmasked.predicate_scores, alone.predicate_scores, atol=1e-4)


@pytest.mark.parametrize("boxes", [0, 4])
def test_no_relations_give_a_finite_loss_and_reach_every_parameter(model, boxes):
    sample = random_sample(0, relations=[])
    sample["instances"] = sample["instances"][:boxes]
    loss = sum(model([sample, sample]).values())
    loss.backward()
    assert loss.isfinite()
    # DDP stops if a parameter is left out of a step.
    assert all(one.grad.isfinite().all() for one in model.parameters() if one.requires_grad)


@pytest.mark.parametrize("bias", [-300, 300])
def test_extreme_logits_give_a_finite_loss_in_bfloat16(model, bias):
    for name, parameter in model.named_parameters():
        if name.endswith(("_class.0.bias", "_box.4.bias")):
            parameter.data[::2] = bias
    with torch.autocast(model.device.type, torch.bfloat16):
        loss = sum(model([random_sample(0), random_sample(1)]).values())
    loss.backward()
    assert loss.isfinite()
    assert all(one.grad.isfinite().all() for one in model.parameters() if one.requires_grad)


def test_every_parameter_gets_a_gradient(model):
    batch = [random_sample(0), random_sample(1, size=(80, 64))]
    if model.state_shape:
        states = model.losses_and_state(batch)[1]
        batch = [{**sample, "state": state} for sample, state in zip(batch, states, strict=True)]
    sum(model(batch).values()).backward()
    trained = {name: one for name, one in model.named_parameters() if one.requires_grad}
    # A key's bias shifts all of a query's scores alike, which softmax ignores.
    idle = [name for name, one in trained.items() if not one.grad.any() and "key.bias" not in name]
    assert idle == []


def test_parts_of_a_batch_add_up_to_the_whole(model):
    batch = [
        random_sample(0),
        random_sample(1, relations=[]),
        random_sample(2, relations=[(1, 0, 0)]),
    ]
    totals = model.criterion.targets.totals(batch)
    parts = [model([sample], totals) for sample in batch]
    whole = model(batch)
    torch.testing.assert_close({name: sum(part[name] for part in parts) for name in whole}, whole)


@torch.no_grad()
@pytest.mark.parametrize("size", [(1, 1), (3, 200), (64, 96)])
def test_pairs_come_best_first_inside_the_original_picture(model, size):
    sample = {"image": random_sample(0, size)["image"], "height": 30, "width": 500}
    pairs = model.eval()([sample])[0]["relations"]
    assert isinstance(pairs, Instances)
    assert (len(pairs), pairs.image_size) == (12, (30, 500))
    scores = pairs.subject_scores * pairs.object_scores * pairs.predicate_scores.amax(1)
    assert (scores.diff() <= 0).all()
    assert pairs.subject_boxes.inside_box((30, 500), boundary_threshold=1e-3).all()


def test_attention_maps_cover_each_role(model):
    maps = attention_maps(model.eval(), random_sample(0))
    pst = type(model).__name__ == "PST"
    assert list(maps) == (
        ["subject", "predicate", "object", "sum"] if pst else ["object", "relation"]
    )
    for attention in maps.values():
        assert attention.shape[:2] == (2, 12)
        assert 0.3 < attention.sum((2, 3)).max() <= 1 + 1e-4


@torch.no_grad()
@pytest.mark.parametrize("name", ["vrd/dds_R_50", "quick/dds_tiny"])
def test_the_state_matters_and_stays_in_its_own_lane(name):
    model = tiny_model(name).eval()
    first, second = random_sample(0), random_sample(1)
    [before], [fresh] = model([first]), model([second])
    following, beside = model([{**second, "state": before["state"]}, second])
    scores = [one["relations"].predicate_scores for one in (fresh, following, beside)]
    assert not torch.allclose(scores[0], scores[1], atol=1e-4)
    torch.testing.assert_close(scores[0], scores[2])


@torch.no_grad()
def test_a_single_subject_class_is_given_and_invalid_triplets_are_masked():
    vocabulary = msgspec.structs.replace(
        VOCABULARY, triplet_counts=[(1, 0, 0, 1)], listed_triplets=[(1, 3, n) for n in range(3)]
    )
    model = tiny_model("hico/dds_R_50", vocabulary=vocabulary).eval()
    pairs = model([random_sample(0)])[0]["relations"]
    assert (pairs.subject_classes == 1).all() and (pairs.subject_scores == 1).all()
    assert (pairs.predicate_scores > 0).all(0).tolist() == [False, False, False, True]
    assert not pairs.predicate_scores[:, :3].any()


@torch.no_grad()
def test_combined_inference_averages_parts_and_sum():
    def read(mode):
        model = tiny_model("vrd/pst_R_50", "MODEL.PST.INFERENCE", mode).eval()
        return model.readout(model.run_network([random_sample(0)]), 0).predicate_scores

    assert not torch.allclose(read("part"), read("sum"))
    torch.testing.assert_close(read("combined"), (read("part") + read("sum")) / 2)
