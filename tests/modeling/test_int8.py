"""int8 inside PyTorch, beside the same model in float32."""

import copy

import numpy as np
import pytest
import torch
from PIL import Image

from relation_det import Predictor
from relation_det.cli.main import main
from relation_det.data.mapper import prepare_picture
from relation_det.data.pictures import read_picture
from relation_det.modeling import load_model
from relation_det.modeling.boxes import iou
from relation_det.modeling.int8 import calibrate_int8, use_int8
from relation_det.modeling.int8.layers import Int8Conv2d, Int8Linear
from relation_det.modeling.layers.fixed_weights import onednn_runs
from relation_det.utils.errors import InputError
from tests.tiny import random_sample, save_model, tiny_model

pytestmark = pytest.mark.skipif(
    not onednn_runs(torch.device("cpu"), torch.float32), reason="needs an x86 CPU"
)
# Dilated, grouped convolutions, with the stride where Detectron2 has it.
OTHER_RESNET = ["MODEL.RESNETS.RES5_DILATION", 2, "MODEL.RESNETS.NUM_GROUPS", 2]
OTHER_RESNET += ["MODEL.RESNETS.STRIDE_IN_1X1", True]


def frozen_model(name, *settings):
    return tiny_model(name, "MODEL.DEVICE", "cpu", *settings).eval().requires_grad_(False)


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(
    "settings", [["vrd/pst_R_50"], ["ag/dds_R_50"], ["vrd/dds_R_50", *OTHER_RESNET]]
)
def test_outputs_stay_close_at_other_sizes_and_in_batches(settings):
    plain = frozen_model(*settings)
    calibrate_int8(plain, [random_sample(seed) for seed in range(4)])
    quantised = copy.deepcopy(plain)
    use_int8(quantised)
    assert {Int8Conv2d, Int8Linear} <= set(map(type, quantised.modules()))
    torch.testing.assert_close(quantised.state_dict(), plain.state_dict(), atol=0, rtol=0)
    for batch in [random_sample(5)], [random_sample(6, (50, 70)), random_sample(7, (90, 41))]:
        found, expected = (model.run_network(batch) for model in (quantised, plain))
        assert 0 < max(relative_error(found[name], expected[name]) for name in expected) < 0.15


def test_the_same_layers_are_calibrated_on_large_pictures_as_on_small():
    model, layers = frozen_model("vrd/pst_R_50"), []
    for size in (32, 32), (160, 160):
        calibrate_int8(model, [random_sample(0, size)])
        layers.append(set(model.calibration["int8"]))
    assert layers[0] == layers[1]


def test_the_starters_pretrained_backbones_see_the_same(detr, vrd_small):
    model = load_model("starter", "cpu")
    cfg = model.cfg.clone()
    cfg.defrost()
    cfg.INPUT.MIN_SIZE_TEST = 200
    photos = sorted((vrd_small / "sg_dataset/sg_train_images").iterdir())[:4]
    *samples, unseen = (prepare_picture(cfg, read_picture(photo)) for photo in photos)
    expected = model.run_frozen(unseen["image"])
    calibrate_int8(model, samples, "backbone.")
    use_int8(model)
    assert Int8Linear not in map(type, model.network.modules())
    found = model.run_frozen(unseen["image"])
    assert 0 < relative_error(found.features, expected.features) < 0.25
    sure = expected.detr.logits.softmax(-1)[:, :-1].amax(-1) > 0.9
    assert iou(expected.detr.boxes[sure, None], found.detr.boxes).amax(1).mean() > 0.8


def test_the_exported_file_predicts_in_int8_unless_float32_is_asked_for(tmp_path, capsys):
    weights = save_model(frozen_model("vrd/pst_R_50"), tmp_path / "model.pth")
    photo, file = tmp_path / "photo.png", tmp_path / "model.safetensors"
    Image.fromarray(random_sample(0)["image"].permute(1, 2, 0).numpy()).save(photo)
    assert main(["export", f"--weights={weights}", f"--output={file}", f"--int8={tmp_path}"]) == 0
    assert "are among int8's" in capsys.readouterr().out

    def scores(weights, **options):
        graph = Predictor(weights, "cpu", min_score=0, max_relations=3, **options)(photo)
        return np.array([relation.score for relation in graph.relations])

    assert (scores(file, float32=True) == scores(weights)).all()
    assert 0 < abs(scores(file) / scores(weights) - 1).max() < 0.1


@pytest.mark.parametrize(
    "damage",
    [
        lambda scales: scales.pop("backbone.res3.0.conv2"),
        lambda scales: scales.update(unknown={"step": 1, "zero": 0}),
        lambda scales: scales["backbone.res3.0.conv2"].update(step=0),
        lambda scales: list(scales.values())[-1]["smoothing"].pop(),
    ],
)
def test_scales_that_do_not_fit_are_refused(damage):
    model = frozen_model("vrd/dds_R_50")
    calibrate_int8(model, [random_sample(0)])
    damage(model.calibration["int8"])
    with pytest.raises(InputError, match="Export it again"):
        use_int8(model)
