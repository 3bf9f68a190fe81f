"""Users' backbones, subclasses, weights and config keys."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx_ir
import onnxruntime
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from detectron2.checkpoint import DetectionCheckpointer

from relation_det import InputError, Predictor
from relation_det.cli.main import main
from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.engine.trainer import RelationTrainer
from relation_det.export.tracing import trace_model
from relation_det.modeling import DDS, load_model
from relation_det.modeling.backbones import TimmBackbone
from relation_det.modeling.backbones.small import SmallBackbone
from relation_det.modeling.pretrained import initialize
from relation_det.weights.hub import weights_file
from relation_det.weights.sources import read_trained
from tests.tiny import REDUCED, SHALLOW, VOCABULARY, random_sample, tiny_model

MY_PARTS = Path(__file__).parents[2] / "examples/my_parts.py"
STAGES = ["res2", "res3", "res4", "res5"]
FPN = ["MODEL.BACKBONE.NAME", "build_resnet_fpn_backbone"]
FPN += ["MODEL.RESNETS.OUT_FEATURES", STAGES, "MODEL.FPN.IN_FEATURES", STAGES]
TIMM = ["MODEL.BACKBONE.NAME", "build_timm_backbone"]
RESNET_18 = "timm/resnet18.a1_in1k"


@pytest.mark.parametrize("name", ["vrd/pst_R_50.yaml", "vrd/dds_R_50.yaml"])
@pytest.mark.parametrize("is_timm", [False, True])
def test_training_on_pretrained_backbones(detr, drawn_clips, tmp_path, name, is_timm):
    data = drawn_clips.with_name("two_frames.json")
    settings = [*TIMM, "MODEL.RELATION.TIMM.NAME", RESNET_18] if is_timm else FPN
    settings = [*settings, *SHALLOW, "MODEL.RELATION.ENCODER_LAYERS", 1, "MODEL.DEVICE", "cpu"]
    settings += ["INPUT.MIN_SIZE_TRAIN", 72, "INPUT.MIN_SIZE_TEST", 72, "SOLVER.MAX_ITER", 1]
    settings += ["SOLVER.IMS_PER_BATCH", 2, "DATALOADER.NUM_WORKERS", 0, "DATASETS.TEST", []]
    settings += ["SOLVER.AMP.ENABLED", False]
    trainer = RelationTrainer(
        load_config(name, [*settings, "DATASETS.TRAIN", data, "OUTPUT_DIR", tmp_path])
    )
    ours, theirs = (
        "bottom_up.res5.2.conv3.weight",
        "model.backbone.conv_encoder.model.layer4.2.conv3.weight",
    )
    if is_timm:
        ours, theirs = "model.layer4.1.conv2.weight", "layer4.1.conv2.weight"
    pretrained = safetensors.torch.load_file(weights_file(RESNET_18 if is_timm else detr))[theirs]
    assert trainer.model.backbone.state_dict()[ours].equal(pretrained)
    trainer.step(next(iter(trainer.loader)))
    trainer.model.checkpoint().save(tmp_path / "model_final.pth")

    predictor = Predictor(tmp_path / "model_final.pth", "cpu", min_score=0)
    assert 0 < (predictor.model.backbone.state_dict()[ours] - pretrained).abs().max() < 1e-3
    # After one step a query's two boxes may still be one, which leaves no edge for a graph.
    found = next(predictor.run(predictor.find_inputs([data]).clips)).relations
    assert len(found.pairs) and (found.predicate_scores > 0).all()


def test_a_timm_backbone_computes_what_timm_does_even_in_training():
    model = tiny_model("quick/dds_tiny", *TIMM, "MODEL.RELATION.TIMM.NAME", RESNET_18)
    initialize(model, "")
    pixels = torch.randn(2, 3, 64, 96)
    expected = timm.create_model("resnet18.a1_in1k", True).eval().forward_features(pixels)
    torch.testing.assert_close(model.train().backbone(pixels)["stride32"], expected)
    learns = {n.split(".")[1] for n, one in model.backbone.named_parameters() if one.requires_grad}
    assert learns == {"layer2", "layer3", "layer4"}


@pytest.mark.parametrize("name", ["swin_tiny_patch4_window7_224", "test_convnext", "test_vit"])
def test_timms_models_take_pictures_of_any_size_and_have_no_idle_weights(name):
    model = DDS(
        vocabulary=VOCABULARY, backbone=TimmBackbone(name, False), config="quick/dds_tiny.yaml"
    )
    sum(model([random_sample(0, (70, 45)), random_sample(1, (33, 100))]).values()).backward()
    assert [name for name, one in model.backbone.named_parameters() if one.grad is None] == []


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18.a1_in1k", "local-dir:.", "resnet19"])
def test_timm_gets_only_names_that_it_has(name):
    with pytest.raises(InputError, match="no model of timm"):
        TimmBackbone(name)


def test_a_backbone_that_needs_padding_exports(tmp_path):
    class Padded(SmallBackbone):
        size_divisibility = 32  # as an FPN

    shallow = {"encoder_layers": 0, "object_decoder_layers": 1, "relation_decoder_layers": 1}
    model = DDS(
        vocabulary=VOCABULARY, backbone=Padded([8, 8, 8]), temporal_layers=0, **shallow
    ).eval()
    onnx_ir.save(trace_model(model, with_boxes=False, name_size=0), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for size in [(150, 203), (192, 256)]:
        sample = random_sample(0, size)
        [scores] = session.run(
            ["predicate_scores"], {"image": sample["image"].permute(1, 2, 0).numpy()}
        )
        with torch.no_grad():
            expected = model([sample])[0]["relations"].predicate_scores
        np.testing.assert_allclose(np.sort(scores, 0), np.sort(expected, 0), atol=2e-3)


def as_caffe2(name):
    """ResNet weights as Detectron's ImageNet files name them."""
    for ours, theirs in [
        ("stem.conv1.norm", "res_conv1_bn"),
        ("stem.conv1", "conv1"),
        (".shortcut", ".branch1"),
        *(
            (f".conv{number}", f".branch2{letter}")
            for number, letter in zip("123", "abc", strict=True)
        ),
        (".norm", ".bn"),
        ("bn.weight", "bn.s"),
        (".weight", ".w"),
        (".bias", ".b"),
    ]:
        name = name.replace(ours, theirs)
    return name.replace(".", "_")


@pytest.mark.parametrize("key", ["MODEL.WEIGHTS", "MODEL.RELATION.BACKBONE_WEIGHTS"])
@pytest.mark.parametrize("form", ["detector.pth", "plain.safetensors", "zoo.pkl", "caffe2.pkl"])
def test_a_backbones_weights_in_each_form(tmp_path, key, form):
    resnet, path = tiny_model("vrd/dds_R_50").backbone.state_dict(), tmp_path / form
    resnet = {name: torch.rand_like(value) for name, value in resnet.items()}
    arrays = {name: value.numpy() for name, value in resnet.items()}
    if form == "detector.pth":
        weights = {f"module.backbone.bottom_up.{name}": value for name, value in resnet.items()}
        torch.save(
            {"model": weights | {"roi_heads.fc.weight": torch.ones(9, 9)}, "iteration": 9}, path
        )
    elif form == "plain.safetensors":
        safetensors.torch.save_file(resnet, path)
    elif form == "zoo.pkl":
        path.write_bytes(pickle.dumps({"model": arrays, "__author__": "torchvision"}))
    else:
        resnet = {name: value for name, value in resnet.items() if "running" not in name}
        path.write_bytes(pickle.dumps({as_caffe2(name): arrays[name] for name in resnet}, 2))
        with pytest.raises(InputError, match="FORMAT BGR"):
            initialize(tiny_model("vrd/dds_R_50"), str(path))

    model = tiny_model("vrd/pst_R_50", *FPN, "INPUT.FORMAT", "BGR", key, path)
    initialize(model, model.cfg.MODEL.WEIGHTS)
    loaded = model.backbone.bottom_up.state_dict()
    assert all(loaded[name].equal(value) for name, value in resnet.items())


def test_another_networks_weights_are_refused(tmp_path):
    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"other.pth: .* are not the backbone's"):
        initialize(tiny_model("vrd/dds_R_50"), str(tmp_path / "other.pth"))


def test_a_pkl_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps({"model": MakesAFolder()}))
    with pytest.raises(InputError, match="refused"):
        DetectionCheckpointer(tiny_model("vrd/dds_R_50")).load(str(tmp_path / "R-50.pkl"))
    assert not (tmp_path / "ran").exists()


def test_the_command_imports_a_users_module_only_when_asked(drawn, tmp_path, capsys):
    pretrained = torchvision.models.mobilenet_v2(width_mult=0.25).state_dict()
    torch.save(pretrained, tmp_path / "mobilenet.pth")
    (tmp_path / "mine.yaml").write_text(
        "_BASE_: quick/pst_tiny.yaml\nMODEL:\n  META_ARCHITECTURE: MyPST\n"
        "  BACKBONE: {NAME: MobileNet}\n  MINE: {WIDTH: 0.25}\n  WEIGHTS: mobilenet.pth\n"
    )

    def run(*words):
        command = [sys.executable, "-m", "relation_det", *map(str, words)]
        subprocess.run(command, check=True, cwd=tmp_path)

    train = ["train", "--config-file", str(tmp_path / "mine.yaml")]
    assert main(train) == 2 and "--import" in capsys.readouterr().err
    settings = [*REDUCED[2:], "MODEL.DEVICE", "cpu", "SOLVER.MAX_ITER", 1, "SOLVER.BASE_LR", 0]
    settings += ["DATASETS.TRAIN", drawn, "OUTPUT_DIR", "run"]
    run(*train, "--import", MY_PARTS, "--num-gpus", 2, *settings)
    weights, name = tmp_path / "run/model_final.pth", "features.5.conv.2.weight"
    assert read_trained(weights).weights[f"backbone.{name}"].equal(pretrained[name])

    predict = ["predict", load_dataset(drawn).records[0]["file_name"], "--weights", str(weights)]
    predict += ["--output", str(tmp_path / "results")]
    assert main(predict) == 2 and "--import" in capsys.readouterr().err
    run(*predict, "--import", MY_PARTS)
    assert (tmp_path / "results/graphs.json").exists()


def test_a_model_of_plain_arguments_is_that_of_the_config(tmp_path):
    plain = DDS(
        vocabulary=VOCABULARY, encoder_layers=1, relation_decoder_layers=2, loss={"l1_weight": 3}
    )
    keys = ["MODEL.RELATION.ENCODER_LAYERS", 1, "MODEL.DDS.RELATION_DECODER_LAYERS", 2]
    assert plain.cfg == load_config("Base-DDS.yaml", [*keys, "MODEL.RELATION.LOSS.L1_WEIGHT", 3])
    assert len(plain.network.decoder.branches["relation"].decoder.layers) == 2
    with pytest.raises(InputError, match=r"Did you mean .*NUM_QUERIES"):
        DDS(vocabulary=VOCABULARY, num_querys=5)

    own = DDS(vocabulary=VOCABULARY, backbone=SmallBackbone([8, 8, 8]), encoder_layers=0)
    torch.save(own.state_dict(), tmp_path / "own.pth")
    with pytest.raises(InputError, match="passed in"):
        load_model(tmp_path / "own.pth")
