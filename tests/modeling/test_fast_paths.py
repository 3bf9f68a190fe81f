"""Each shortcut beside its plain twin."""

import copy
from contextlib import nullcontext

import pytest
import torch
from detectron2.layers import Conv2d, FrozenBatchNorm2d

from relation_det.engine.step import TrainingStep
from relation_det.modeling.backbones.folding import fold_frozen_norms
from relation_det.modeling.hardware import compile_encoders
from relation_det.modeling.layers.sampling import dots_by_autograd, dots_by_sparse_product
from tests.tiny import MODELS, random_sample, tiny_model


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
    optimizer.parameters, optimizer.norm = learning, torch.zeros(())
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
    plain, compiled = (tiny_model("vrd/pst_R_50").train() for _ in range(2))
    compile_encoders(compiled)
    gradients = []
    for model in (plain, compiled):
        sum(model([random_sample(0)]).values()).backward()
        gradients.append({name: one.grad for name, one in model.named_parameters()})
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
