import argparse
import json
import os
import re

import msgspec
import pytest
import safetensors.torch
import torch
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor

from relation_det import InputError, Predictor, add_relation_config
from relation_det.config.files import load_config, packaged_config
from relation_det.data import hico_vocabulary as hico
from relation_det.data.pictures import read_picture
from relation_det.modeling import load_model
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.weights.hub import weights_file
from tests.tiny import VOCABULARY, random_sample, save_model, tiny_model


def full_model(name, *overrides):
    return build_relation_model(load_config(name, ["MODEL.DEVICE", "cpu", *overrides]), VOCABULARY)


@pytest.fixture(scope="module")
def hub_weights(detr):
    return safetensors.torch.load_file(weights_file(detr))


def test_dds_takes_all_that_detr_has(detr, hub_weights):
    model = full_model("vrd/dds_R_50.yaml")
    report = initialize(model, detr)
    assert all(
        any(p in name for p in ("temporal", "predicate_class", "content")) for name in report.new
    )
    classes = model.network.decoder.branches["object"].heads["object_class"][0].weight
    person, horse, nothing = hub_weights["class_labels_classifier.weight"][[1, 19, 91]]
    assert classes[0].equal(person) and classes[1].equal(horse) and classes[3].equal(nothing)
    assert "encoders.relation (96)" in str(report)


def test_layers_beyond_detrs_repeat_its_last(detr, hub_weights):
    model = full_model("ablations/dds/depth_9_3.yaml")
    initialize(model, detr)
    layers = model.network.decoder.branches["object"].decoder.layers
    for ours, theirs in [(4, 4), (5, 5), (8, 5)]:
        expected = hub_weights[f"model.decoder.layers.{theirs}.fc1.weight"]
        assert layers[ours].feedforward.inner[0].weight.equal(expected)


def test_deformable_pst_takes_the_backbone_and_self_attention(detr):
    report = initialize(full_model("vrd/pst_R_50.yaml"), detr)
    assert not any(name.startswith("backbone") or "self_attention" in name for name in report.new)
    assert all(name.startswith("backbone") or "self_attention" in name for name in report.loaded)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["MODEL.RELATION.FEEDFORWARD_DIM", 64], r"\(2048, 256\) there, but \(64, 256\)"),
        (["MODEL.RESNETS.DEPTH", 101], r"no weight for backbone\.res4\.6"),
        (["MODEL.RESNETS.STRIDE_IN_1X1", True], "STRIDE_IN_1X1"),
    ],
)
def test_a_weight_that_should_fit_and_does_not_is_an_error(detr, change, message):
    with pytest.raises(InputError, match=message):
        initialize(full_model("hico/qpic_R_50.yaml", *change), detr)


def test_fine_tuning_finds_its_classes_by_name(tmp_path):
    earlier = tiny_model("vrd/pst_R_50")
    vocabulary = msgspec.structs.replace(VOCABULARY, thing_classes=["Hat", "dog", "person", "cat"])
    model = tiny_model("vrd/pst_R_50", vocabulary=vocabulary)
    report = initialize(model, str(save_model(earlier, tmp_path / "earlier.pth")))
    now, before = (
        one.network.decoder.heads["object"]["object_class"][0].weight for one in (model, earlier)
    )
    assert now[[0, 2, 4]].equal(before[[2, 0, 3]])
    assert all("triplet_class" in name for name in report.new)


def as_qpic(hub, name):
    """DETR's weight for a name in QPIC's checkpoint, found without the product's renaming."""
    name = name.replace("backbone.0.body", "model.backbone.conv_encoder.model")
    norms = ["self_attn", "encoder_attn", "final"] if "decoder" in name else ["self_attn", "final"]
    for number, norm in enumerate(norms, start=1):
        name = name.replace(f".norm{number}.", f".{norm}_layer_norm.")
    for theirs, hubs in {
        "transformer.": "model.",
        "decoder.norm": "decoder.layernorm",
        "multihead_attn": "encoder_attn",
        "linear": "fc",
        "query_embed": "model.query_position_embeddings",
        "input_proj": "model.input_projection",
        "sub_bbox_embed": "bbox_predictor",
        "obj_bbox_embed": "bbox_predictor",
    }.items():
        name = name.replace(theirs, hubs)
    if "in_proj_" in name:
        return torch.cat([hub[name.replace("in_proj_", f"{part}_proj.")] for part in "qkv"])
    if name.startswith("obj_class_embed"):
        return hub[name.replace("obj_class_embed", "class_labels_classifier")][
            [*hico.THING_IDS, 91]
        ]
    return hub.get(name)


@pytest.mark.parametrize("own_heads_first", [True, False])
def test_qpics_start_file_is_detr(detr, hub_weights, shared, tmp_path, own_heads_first):
    shapes = json.loads((shared / "data/checkpoints/qpic_resnet50_hico.keys.json").read_text())
    own = {name: as_qpic(hub_weights, name) for name in shapes if not name.startswith("verb")}
    heads = {"class_labels_classifier": "class_embed", "bbox_predictor": "bbox_embed"}
    detrs = {
        name.replace(hubs, theirs): value
        for name, value in hub_weights.items()
        for hubs, theirs in heads.items()
        if name.startswith(hubs)
    }
    torch.save({"model": own | detrs if own_heads_first else detrs | own}, tmp_path / "start.pth")
    model = full_model("hico/qpic_R_50.yaml", "MODEL.DDS.OBJECT_DECODER_LAYERS", 1)
    initialize(model, str(tmp_path / "start.pth"))
    classes = model.network.decoder.branches["object"].heads["object_class"][0].weight
    assert classes[[0, 1, 3]].equal(hub_weights["class_labels_classifier.weight"][[1, 19, 91]])


def test_a_checkpoint_laid_out_as_qpics_predicts(detr, hub_weights, shared, vrd_small, tmp_path):
    shapes = json.loads((shared / "data/checkpoints/qpic_resnet50_hico.keys.json").read_text())
    weights = {name: as_qpic(hub_weights, name) for name in shapes}
    assert [name for name in shapes if weights[name] is None] == [
        "verb_class_embed.weight",
        "verb_class_embed.bias",
    ]
    weights |= {name: torch.zeros(shapes[name]) for name in shapes if weights[name] is None}
    assert {name: list(value.shape) for name, value in weights.items()} == shapes
    path = tmp_path / "qpic_resnet50_hico.pth"
    torch.save({"model": weights, "epoch": 149, "args": argparse.Namespace(lr=1e-4)}, path)

    predictor = Predictor(path, "cpu", short_side=320)
    from_detr = build_relation_model(predictor.model.cfg, predictor.vocabulary)
    for name in initialize(from_detr, detr).loaded:
        assert from_detr.state_dict()[name].equal(predictor.model.state_dict()[name]), name

    cfg = get_cfg()
    add_relation_config(cfg)
    cfg.merge_from_file(str(packaged_config("hico/qpic_R_50.yaml")))
    cfg.merge_from_list(["MODEL.WEIGHTS", str(path)])
    cfg.INPUT.MIN_SIZE_TEST = 320
    photo = read_picture(vrd_small / "sg_dataset/sg_test_images/3982230222_c908aa4601_b.jpg")
    pairs = DefaultPredictor(cfg)(photo[:, :, ::-1])["relations"]
    sure_people = (pairs.object_classes == hico.PERSON) & (pairs.object_scores > 0.9)
    verbs = {t.predicate for t in hico.TRIPLET_CLASSES if t.object == hico.PERSON}
    assert set(pairs.predicate_scores[sure_people][0].nonzero()[:, 0].tolist()) == verbs


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoint_runs_no_code(tmp_path):
    torch.save({"model": MakesAFolder(tmp_path / "ran")}, tmp_path / "model.pth")
    with pytest.raises(InputError, match="could run code"):
        load_model(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda stored: stored.update(format_version=3), "Upgrade"),
        (lambda stored: stored.pop("vocabulary"), "damaged"),
        (lambda stored: stored["model"].popitem(), "absent in the file"),
        (lambda stored: stored.pop("format_version"), "not a checkpoint of"),
    ],
)
def test_a_wrong_checkpoint_is_named(tmp_path, damage, message):
    path = save_model(tiny_model("quick/dds_tiny"), tmp_path / "model.pth")
    stored = torch.load(path)
    damage(stored)
    torch.save(stored, path)
    with pytest.raises(InputError, match=f"model.pth: .*{message}"):
        load_model(path)


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_a_cut_off_file_is_named(tmp_path, suffix):
    model = tiny_model("quick/dds_tiny").eval()
    path = save_model(model, tmp_path / f"model{suffix}")
    assert len(load_model(path)([random_sample(0)])[0]["relations"]) == 12
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="cut off"):
        load_model(path)


@pytest.mark.parametrize("config", ["quick/pst_tiny", "vrd/pst_R_50"])
def test_ones_own_model_loses_nothing_to_one_more_label(tmp_path, config):
    refining = ["MODEL.RELATION.SEEDING.REFINING_LAYERS", 1]
    first = tiny_model(config, *refining)
    counts = [(*row[:3], row[3] + 1) for row in VOCABULARY.triplet_counts]
    vocabulary = msgspec.structs.replace(VOCABULARY, triplet_counts=counts)
    second = tiny_model(config, *refining, vocabulary=vocabulary)
    for parameter in second.parameters():
        parameter.data.zero_()
    initialize(second, str(save_model(first, tmp_path / "first.pth")))
    torch.testing.assert_close(second.state_dict(), first.state_dict(), atol=0, rtol=0)


def test_class_embeddings_follow_their_names(tmp_path):
    first = tiny_model("quick/pst_tiny")
    vocabulary = msgspec.structs.replace(VOCABULARY, thing_classes=["hat", "cow", "person"])
    second = tiny_model("quick/pst_tiny", vocabulary=vocabulary)
    initialize(second, str(save_model(first, tmp_path / "first.pth")))
    old, new = (model.network.entities.class_embedding.weight for model in (first, second))
    assert new[:, [0, 2]].equal(old[:, [2, 0]])


@pytest.mark.parametrize("name", ["facebook/detr-resnet-50", "facebook/dinov2-small"])
def test_the_starters_hub_weights_are_pinned(monkeypatch, name):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, revision="main": revision)
    assert re.fullmatch("[0-9a-f]{40}", weights_file(name).name)
