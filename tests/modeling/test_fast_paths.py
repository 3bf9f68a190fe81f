"""Each shortcut beside its plain twin."""

import copy
import pickle
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from detectron2.modeling.backbone.resnet import BasicStem, BottleneckBlock, ResNet

from relation_det.engine.step import TrainingStep
from relation_det.modeling.backbones import winograd
from relation_det.modeling.backbones.folding import fold_frozen_norms
from relation_det.modeling.hardware import compile_encoders
from relation_det.modeling.layers import deformable
from relation_det.modeling.layers.dropout import add_dropped
from relation_det.modeling.layers.fixed_weights import onednn_runs
from relation_det.modeling.layers.linear import Linear
from relation_det.modeling.layers.sampling import dots_by_autograd, dots_by_sparse_product
from tests.tiny import MODELS, random_sample, tiny_model

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
ACTIVATIONS = {"none": torch.clone, "relu": F.relu, "gelu": F.gelu}


def random_convolution(size, stride):
    layer = Conv2d(8, 16, size, stride, size // 2, bias=False, norm=FrozenBatchNorm2d(16))
    for values in layer.norm.buffers():
        values.uniform_(0.5, 2)
    return layer


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_folded_convolution_in_value_and_gradient(size, stride):
    torch.manual_seed(0)
    plain, features = random_convolution(size, stride), torch.randn(2, 8, 7, 6, requires_grad=True)
    folded = copy.deepcopy(plain)
    fold_frozen_norms(folded)
    results = []
    for layer in (plain, folded):
        output = layer(features)
        results.append([output, torch.autograd.grad(output.sin().sum(), [features, layer.weight])])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_frozen_convolution_follows_newly_loaded_weights(mode):
    torch.manual_seed(0)
    with mode():
        folded, features = random_convolution(3, 1).requires_grad_(False), torch.randn(1, 8, 5, 5)
        fold_frozen_norms(folded.eval())
        for plain in (random_convolution(3, 1), random_convolution(3, 1)):
            folded.load_state_dict(plain.state_dict())
            torch.testing.assert_close(folded(features), plain(features))


def resnet_and_folded_twin():
    torch.manual_seed(0)
    sizes = {"in_channels": 8, "out_channels": 16, "bottleneck_channels": 128, "norm": "FrozenBN"}
    stage = ResNet.make_stage(BottleneckBlock, 3, stride_per_block=[2, 1, 1], **sizes)
    plain = ResNet(BasicStem(3, 8, "FrozenBN"), [stage], freeze_at=1)
    for values in plain.buffers():
        values.uniform_(0.5, 1)
    folded = copy.deepcopy(plain)
    fold_frozen_norms(folded)
    return plain, folded


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mixed", [False, True])
def test_a_frozen_resnet_at_changing_sizes_and_after_a_copy(device, mixed):
    plain, folded = (one.to(device).requires_grad_(False) for one in resnet_and_folded_twin())
    for size in [(121, 130), (24, 33), (121, 130)]:  # with Winograd's convolution, and without
        pixels = torch.randn(1, 3, *size, device=device)
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            found = folded(pixels)["res2"]
        assert found.dtype == (torch.bfloat16 if mixed else torch.float32)
        bound = 0.02 if mixed or device == "cuda" else 1e-5
        assert relative_error(found, plain(pixels)["res2"]) < bound
    assert torch.equal(pickle.loads(pickle.dumps(folded))(pixels)["res2"], folded(pixels)["res2"])


def test_a_learning_resnet_has_the_same_gradients():
    twins, pixels, gradients = resnet_and_folded_twin(), torch.randn(2, 3, 85, 90), []
    for model in twins:
        model(pixels)["res2"].square().sum().backward()
        gradients.append([one.grad for one in model.res2.parameters()])
    assert max(map(relative_error, *gradients)) < 1e-3


@pytest.mark.parametrize("size", [(1, 1), (4, 8), (7, 13)])
def test_winograd_in_value_and_gradient(size):
    torch.manual_seed(0)
    shapes = (2, 8, *size), (16, 8, 3, 3), (16,)
    features, weight, bias = inputs = [torch.randn(one, requires_grad=True) for one in shapes]
    fast = winograd.convolve(features, winograd.transform_filters(weight), bias)
    plain = F.conv2d(features, weight, bias, padding=1)
    direction = torch.randn_like(plain)
    results = [[one, torch.autograd.grad(one, inputs, direction)] for one in (fast, plain)]
    torch.testing.assert_close(*results, atol=3e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_frozen_linear_layer_under_autocast_follows_its_weights(device, activation):
    torch.manual_seed(0)
    layer = Linear(32, 48, activation).to(device)
    for rows in (3, 50):
        values = torch.randn(rows, 2, 32, device=device).transpose(0, 1)
        layer.requires_grad_(True)(values).sum().backward()
        torch.optim.AdamW(layer.parameters(), lr=0.1, fused=True).step()
        expected = ACTIVATIONS[activation](values @ layer.weight.T + layer.bias)
        with torch.autocast(device, torch.bfloat16):
            found = layer.requires_grad_(False)(values)
        assert found.dtype == torch.bfloat16
        assert relative_error(found, expected) < 0.01
        if onednn_runs(values.device, values.dtype):  # as a CPU with bfloat16 would have it
            torch.testing.assert_close(layer.in_onednn(values), expected)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_of_each_column_and_keeps_the_mean(share):
    torch.manual_seed(0)
    branch = torch.ones(20001, 6, requires_grad=True)
    added = add_dropped(torch.full_like(branch, 2), branch, share) - 2
    assert added.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert (added == 0).float().mean(0).tolist() == pytest.approx([share] * 6, abs=0.015)
    torch.testing.assert_close(added.T.corrcoef(), torch.eye(6), atol=0.03, rtol=0)
    torch.testing.assert_close(torch.autograd.grad(added.sum(), branch)[0], added)


def test_few_queries_skip_the_padding_as_many_do(monkeypatch):
    model = tiny_model("vrd/pst_R_50", "MODEL.DEVICE", "cpu").eval()
    batch, outputs = [random_sample(0), random_sample(1, (90, 41))], []
    for tokens_to_a_query in (0, 1000):
        monkeypatch.setattr(deformable, "FEW_QUERIES", tokens_to_a_query)
        outputs.append(model.run_network(batch))
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dots", [dots_by_autograd, dots_by_sparse_product])
def test_dot_products_with_repeated_rows_in_any_order(dots):
    torch.manual_seed(0)
    bags, table, rows = torch.randn(7, 8), torch.randn(9, 8), torch.randint(4, (7, 6)).int()
    torch.testing.assert_close(dots(bags, table, rows), (table[rows] * bags[:, None]).sum(-1))


@pytest.mark.parametrize("name", [*MODELS, "ag/dds_R_50", "quick/dds_video_tiny"])
def test_a_step_on_another_device_waits_only_for_the_matcher(name, monkeypatch):
    """Tensors on the meta device have no values, so reading one, or mixing devices, raises."""
    model, copies = tiny_model(name).to("meta").train(), []
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch.Tensor, "cpu", lambda one: copies.append(1) or torch.rand(one.shape))
    learning = [one for one in model.parameters() if one.requires_grad]
    optimizer = torch.optim.SGD(learning)  # the fused AdamW refuses the meta device
    optimizer.norm = torch.zeros(())
    step = TrainingStep(model.cfg, model, optimizer)
    for first in (True, False):
        about = {"starts_clip": first, "file_name": ""}
        step([random_sample(0) | about, random_sample(1, (48, 80)) | about])
    assert len(copies) == 2 * (1 + len(model.criterion.detectors))
    assert all(one.grad is not None for one in learning)


def test_compiled_encoders_give_the_same_gradients_and_names(monkeypatch):
    """Traced as `torch.compile` does, but with no compiler, which would take minutes."""
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda *a, **k: compile_(*a, **k, backend="aot_eager"))
    levels = "MODEL.RELATION.LEVELS", 2  # tracing takes as long again for each
    plain, compiled = (tiny_model("vrd/pst_R_50", *levels).train() for _ in range(2))
    compile_encoders(compiled)
    gradients = []
    for model in (plain, compiled):
        sum(model([random_sample(0)]).values()).backward()
        gradients.append({name: one.grad for name, one in model.named_parameters()})
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
