"""Each kind of detector, compared with running it by its own library."""

import json

import numpy as np
import pytest
import torch
import transformers
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model
from matplotlib.cbook import get_sample_data
from PIL import Image

from relation_det import InputError, Predictor
from relation_det.modeling.detectors import DetectorOptions, build_detector
from tests.tiny import OFFLINE_NAMES, save_model, tiny_model

PHOTO = np.random.default_rng(0).integers(0, 255, (48, 96, 3), np.uint8)
NAMES = ["worker", "hard hat"]
BOXES = [[10, 5, 40, 45], [15, 5, 30, 15]]
LAYER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
LAYER |= {"num_attention_heads": 2}
DETR = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 6}
DETR |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    model = tiny_model("finetune/given_boxes", *OFFLINE_NAMES)
    return save_model(model, tmp_path_factory.mktemp("model") / "model.pth")


def rt_detr():
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, layer_type="basic"
    )
    backbone.out_indices = [2, 3, 4]
    config = transformers.RTDetrConfig(
        **DETR,
        backbone_config=backbone,
        encoder_in_channels=[8] * 3,
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        id2label=dict(enumerate(NAMES)),
    )
    processor = transformers.RTDetrImageProcessor(size={"height": 64, "width": 64})
    return transformers.RTDetrForObjectDetection(config), processor


def owl_v2():
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    vocabulary = {t: at for at, t in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
    config = transformers.Owlv2Config(
        text_config=LAYER | {"vocab_size": len(vocabulary)},
        vision_config=LAYER | {"image_size": 48, "patch_size": 16},
        projection_dim=16,
    )
    processor = transformers.Owlv2Processor(
        transformers.Owlv2ImageProcessor(size={"height": 48, "width": 48}),
        transformers.CLIPTokenizer(vocabulary, [], pad_token="!", model_max_length=16),
    )
    return transformers.Owlv2ForObjectDetection(config), processor


def grounding_dino():
    words = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 1012: "."}  # as in BERT
    words |= {5: "worker", 6: "hard", 7: "hat"}
    backbone = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4)
    backbone.out_indices = [2, 3, 4]
    config = transformers.GroundingDinoConfig(
        **DETR, backbone_config=backbone, text_config=LAYER | {"vocab_size": 1100}
    )
    processor = transformers.GroundingDinoProcessor(
        transformers.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 256}),
        transformers.BertTokenizer({words.get(at, f"[{at}]"): at for at in range(1100)}),
    )
    return transformers.GroundingDinoForObjectDetection(config), processor


@pytest.mark.parametrize("build", [rt_detr, owl_v2, grounding_dino])
def test_a_transformers_detector_from_a_folder(build, weights, tmp_path):
    torch.manual_seed(0)
    model, processor = build()
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    prompt = {} if build is rt_detr else {"text": [NAMES]}
    inputs = processor(images=Image.fromarray(PHOTO), return_tensors="pt", **prompt)
    with torch.no_grad():
        outputs = model.eval()(**inputs)
    name = "post_process_grounded" if prompt else "post_process"
    read = getattr(processor, f"{name}_object_detection")
    [theirs] = read(outputs, threshold=0, target_sizes=[(48, 96)])

    predictor = Predictor(weights, detector=tmp_path, classes=NAMES, detector_min_score=0)
    found = predictor(PHOTO).entities
    assert found
    for entity in found:
        gaps = np.abs(theirs["boxes"].numpy().clip(0, [96, 48] * 2) - entity.box).max(1)
        assert gaps.min() < 0.01 and entity.name in NAMES
        if build is not grounding_dino:  # whose reader also scores the full stops
            is_it = (gaps < 0.01) & (theirs["labels"].numpy() == NAMES.index(entity.name))
            assert theirs["scores"][is_it].max() == pytest.approx(entity.score, abs=1e-4)
    if prompt:
        with pytest.raises(InputError, match="--classes"):
            Predictor(weights, detector=tmp_path)


def test_grounding_dinos_tokens_go_back_to_their_names(tmp_path):
    for part in grounding_dino():
        part.save_pretrained(tmp_path)
    detector = build_detector(tmp_path, DetectorOptions("cpu", NAMES))

    def prefer_hat_then_worker(_, __, outputs):  # of [CLS] worker . hard hat . [SEP]
        outputs.logits[:] = -9
        outputs.logits[0, 0, 4], outputs.logits[0, 1, 1], outputs.logits[0, 2, 2] = 2, 1, 3

    detector._model.register_forward_hook(prefer_hat_then_worker)
    assert detector(PHOTO).names == ["hard hat", "worker"]


def test_detr_from_the_hub(detr, weights):
    graph = Predictor(weights, detector=detr)(get_sample_data("grace_hopper.jpg", asfileobj=False))
    assert {entity.name for entity in graph.entities} == {"person", "tie"}


@pytest.mark.parametrize(
    "found",
    [
        (BOXES, NAMES),
        (np.array(BOXES), np.arange(2), np.ones(2)),
        {"boxes": torch.tensor(BOXES), "labels": torch.arange(2), "scores": torch.ones(2)},
    ],
)
def test_any_callable(weights, found):
    graph = Predictor(weights, detector=lambda _: found, classes=NAMES, min_score=0)(PHOTO)
    assert graph.to_dict() == Predictor(weights, min_score=0)(PHOTO, BOXES, NAMES).to_dict()


def test_a_detectron2_config_finds_what_its_default_predictor_finds(weights, tmp_path):
    cfg = get_cfg()
    cfg.merge_from_list([
        *("MODEL.META_ARCHITECTURE", "GeneralizedRCNN", "MODEL.DEVICE", "cpu"),
        *("MODEL.RESNETS.STEM_OUT_CHANNELS", 8, "MODEL.RESNETS.WIDTH_PER_GROUP", 8),
        *("MODEL.RESNETS.RES2_OUT_CHANNELS", 8, "MODEL.ROI_HEADS.NUM_CLASSES", 2),
        *("MODEL.RPN.POST_NMS_TOPK_TEST", 5, "MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.01),
        *("INPUT.MIN_SIZE_TEST", 96, "MODEL.PIXEL_STD", [58.0] * 3, "DATASETS.TEST", ("none",)),
        *("MODEL.WEIGHTS", str(tmp_path / "model_final.pth")),
    ])  # fmt: skip
    torch.manual_seed(0)
    torch.save({"model": build_model(cfg).state_dict()}, cfg.MODEL.WEIGHTS)
    (config := tmp_path / "config.yaml").write_text(cfg.dump())
    stock = DefaultPredictor(cfg)
    theirs = stock(PHOTO[:, :, ::-1])["instances"]
    assert len(theirs)
    for detector in config, stock:
        predictor = Predictor(weights, detector=detector, classes=NAMES, detector_min_score=0.01)
        found = predictor(PHOTO).entities
        assert [one.name for one in found] == [NAMES[at] for at in theirs.pred_classes]
        assert np.allclose([one.box for one in found], theirs.pred_boxes.tensor, atol=0.1)


def test_a_detectors_files_never_run_code(weights, tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "a.yaml").write_text(f"SEED: !!python/object/apply:os.mkdir ['{marker}']")
    (tmp_path / "own.py").write_text(f"import os; os.mkdir({str(marker)!r})")
    own_code = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(own_code))
    for detector in tmp_path / "a.yaml", tmp_path:
        with pytest.raises(InputError):
            Predictor(weights, detector=detector, classes=NAMES)
    assert not marker.exists()
