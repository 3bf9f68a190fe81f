"""Our layers beside the independent DETR and Deformable DETR of `transformers`."""

import pytest
import torch
import torch.nn.functional as F
from transformers import DeformableDetrConfig, DetrConfig, DetrForObjectDetection
from transformers.models.deformable_detr import modeling_deformable_detr as theirs

from relation_det.config.files import load_config
from relation_det.data.mapper import prepare_picture
from relation_det.data.pictures import read_picture
from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.layers import deformable
from relation_det.modeling.layers.deformable import DeformableAttention
from relation_det.modeling.layers.tokens import InputProjection
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.weights.class_names import COCO_CLASSES


@torch.no_grad()
def test_detr_weights_give_detr_outputs(detr, vrd_small):
    cfg = load_config("hico/qpic_R_50.yaml", ["MODEL.DEVICE", "cpu", "INPUT.MIN_SIZE_TEST", 320])
    named = [row for row, name in enumerate(COCO_CLASSES) if name]
    vocabulary = Vocabulary([COCO_CLASSES[row] for row in named], ["any"], named, [1])
    model = build_relation_model(cfg, vocabulary).eval()
    initialize(model, detr)
    photo = vrd_small / "sg_dataset/sg_test_images/3982230222_c908aa4601_b.jpg"
    sample = prepare_picture(cfg, read_picture(photo))
    ours = model.run_network([sample])

    reference = DetrForObjectDetection.from_pretrained(
        detr, config=DetrConfig.from_pretrained(detr)
    )
    expected = reference.eval()(((sample["image"] - model.pixel_mean) / model.pixel_std)[None])
    close = {"atol": 1e-3, "rtol": 0}
    torch.testing.assert_close(ours["object_box"][0], expected.pred_boxes, **close)
    torch.testing.assert_close(ours["object_class"][0], expected.logits[..., [*named, -1]], **close)
    pairs = model([sample])[0]["relations"]
    assert ((pairs.object_classes == 0) & (pairs.object_scores > 0.9)).any()


@pytest.mark.parametrize("few_queries", [False, True])
@pytest.mark.parametrize("reference_boxes", [False, True])
def test_deformable_attention_in_value_and_gradient(reference_boxes, few_queries, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(deformable, "FEW_QUERIES", 1 if few_queries else 100)
    width, heads, levels, points, shapes = 32, 4, 3, 4, [(9, 7), (5, 4), (1, 2)]
    config = DeformableDetrConfig(d_model=width, num_feature_levels=levels)
    reference = theirs.DeformableDetrMultiscaleDeformableAttention(config, heads, points)
    for parameter in reference.parameters():
        torch.nn.init.normal_(parameter, std=0.3)  # many samples fall beyond the edges
    ours = DeformableAttention(width, heads, levels, points, reference_boxes)

    def in_our_order(offsets):
        return offsets.unflatten(0, (-1, 2)).transpose(0, 1).flatten(0, 1)

    twins = {"offsets": "sampling_offsets", "weights": "attention_weights"}
    twins |= {"value": "value_proj", "output": "output_proj"}
    pairs = []
    for name, own in ours.named_parameters():
        layer, kind = name.split(".")
        twin = reference.get_parameter(f"{twins[layer]}.{kind}")
        arrange = in_our_order if layer == "offsets" else torch.clone
        own.data = arrange(twin.data)
        pairs.append((own, twin, arrange))

    tokens = InputProjection([width] * levels, width)(
        [torch.randn(2, width, *shape) for shape in shapes]
    )
    features = tokens.features.detach().requires_grad_()
    query = torch.randn(2, 11, width, requires_grad=True)
    reference_points = torch.rand(2, 11, 4 if reference_boxes else 2, requires_grad=True)
    inputs = [features, query, reference_points]
    result = ours(
        query,
        tokens._replace(features=features),
        reference_points.repeat(1, 1, 1 + reference_boxes),
    )
    sizes = torch.tensor(shapes)
    expected = reference(
        query,
        encoder_hidden_states=features,
        reference_points=reference_points[:, :, None].expand(-1, -1, levels, -1),
        spatial_shapes=sizes,
        spatial_shapes_list=shapes,
        level_start_index=F.pad(sizes.prod(1).cumsum(0), (1, -1)),
    )[0]
    torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)

    direction = torch.randn_like(result)
    got = torch.autograd.grad(result, [*inputs, *(pair[0] for pair in pairs)], direction)
    wanted = torch.autograd.grad(expected, [*inputs, *(pair[1] for pair in pairs)], direction)
    arrangements = [torch.clone] * len(inputs) + [pair[2] for pair in pairs]
    for own, twin, arrange in zip(got, wanted, arrangements, strict=True):
        torch.testing.assert_close(own, arrange(twin), atol=1e-3, rtol=1e-4)
