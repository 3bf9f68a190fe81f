import json
import os
import shutil

import numpy as np
import pytest
import torch
from transformers import Dinov2Model

from relation_det import Predictor
from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import RelationDataset
from relation_det.data.vocabulary import Vocabulary
from relation_det.engine.feature_cache import FeatureCache
from relation_det.engine.feature_mapper import FeatureMapper
from relation_det.engine.run import evaluate_only
from relation_det.engine.trainer import RelationTrainer
from relation_det.modeling.backbones.frozen import STRIDE
from relation_det.modeling.boxes import from_corners
from relation_det.modeling.layers.tokens import DetrOutput, FrozenOutput
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from tests.tiny import VOCABULARY, random_sample

SMALL = ["INPUT.MIN_SIZE_TEST", 60, "MODEL.DEVICE", "cpu"]

NO_PHOTOS = RelationDataset([], ["a"], ["on"], [1], [1])


def config(name, folder, *overrides):
    cache = ["MODEL.RELATION.TRUNK.CACHE_DIR", folder / "cache"]
    return load_config(f"finetune/{name}_R_50.yaml", [*SMALL, *cache, *overrides])


@pytest.fixture(scope="module")
def model(detr, tmp_path_factory):
    model = build_relation_model(config("dds", tmp_path_factory.mktemp("model")), VOCABULARY)
    initialize(model, detr)
    return model


@torch.no_grad()
def test_our_dino_equals_that_of_transformers(model):
    pixels = torch.randn(1, 3, 70, 98)
    expected = Dinov2Model.from_pretrained("facebook/dinov2-small")(pixels).last_hidden_state[:, 1:]
    torch.testing.assert_close(
        model.backbone.dino(pixels).flatten(2).mT, expected, atol=1e-3, rtol=0
    )


def test_the_cache_is_used_until_the_photo_a_setting_or_a_weight_changes(
    model, drawn, tmp_path, monkeypatch
):
    first, second = load_dataset(drawn).records[:2]
    record = {**first, "file_name": shutil.copy(first["file_name"], tmp_path)}
    runs, run_frozen = [], model.run_frozen
    monkeypatch.setattr(model, "run_frozen", lambda image: runs.append(1) or run_frozen(image))

    def computes(*overrides):
        runs.clear()
        FeatureCache(config("dds", tmp_path, *overrides), model)(record)
        return bool(runs)

    assert computes() and not computes() and not computes("SOLVER.BASE_LR", 0.5)
    assert computes("INPUT.MIN_SIZE_TEST", 40)
    shutil.copy(second["file_name"], record["file_name"])
    assert computes() and not computes()
    for entry in tmp_path.rglob("*.safetensors"):
        os.truncate(entry, 100)
    assert computes() and not computes()
    monkeypatch.setattr(model.backbone.detr.queries, "data", model.backbone.detr.queries.data + 1)
    assert computes()


def test_the_cache_stays_within_its_limit_and_keeps_what_this_run_needs(model, drawn, tmp_path):
    records = load_dataset(drawn).records
    cfg = config("dds", tmp_path, "MODEL.RELATION.TRUNK.CACHE_GIGABYTES", 0.00041)
    kept = []
    for part in (records[:3], records[3:6]):
        cache = FeatureCache(cfg, model)
        cache.fill(part)
        kept.append(set(cache.folder.iterdir()))
        assert cache(part[2]).features.shape == (640, 3, 3)
        assert set(cache.folder.iterdir()) == kept[-1]
        assert sum(entry.stat().st_size for entry in kept[-1]) <= 410_000
    assert len(kept[0]) == len(kept[1]) == 2 and not kept[0] & kept[1]


@pytest.mark.parametrize("seed", range(8))
def test_features_boxes_and_detections_are_augmented_alike(tmp_path, seed):
    features = torch.zeros(1, 24, 32)
    features[0, 9:15, 10:14] = 1
    box = [10 * 2, 9 * 2, 14 * 2, 15 * 2]  # in a photo of 64 x 48
    detections = from_corners(torch.tensor([box]) / torch.tensor([64, 48] * 2))
    detr = DetrOutput(detections, torch.zeros(1, 92), torch.zeros(1, 256))
    thumbnail, fine = (features.kron(torch.ones(1, cells, cells)) for cells in (4, 2))
    frozen = FrozenOutput(features, detr, thumbnail, fine)
    settings = "MODEL.RELATION.TRUNK.CHANNEL_DROPOUT", 0, "INPUT.MIN_SIZE_TEST", 480
    cfg = config("dds", tmp_path, *settings)
    mapper = FeatureMapper(cfg, lambda record: frozen, [NO_PHOTOS])
    annotations = [{"bbox": box, "bbox_mode": 0, "category_id": 0}]
    np.random.seed(seed)
    sample = mapper({"width": 64, "height": 48, "annotations": annotations, "relations": []})
    cells = sample["instances"].gt_boxes.tensor / STRIDE
    for name, per_cell in ("features", 1), ("thumbnail", 4), ("fine", 2):
        rows, columns = (getattr(sample["frozen"], name)[0] > 0.5).nonzero().T.numpy()
        lit = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert (cells[0] * per_cell).tolist() == pytest.approx(lit, abs=0.6)
    torch.testing.assert_close(
        sample["frozen"].detr.boxes,
        from_corners(cells / torch.tensor(sample["frozen"].features.shape[:0:-1] * 2)),
    )


@pytest.mark.parametrize("name", ["pst", "dds"])
def test_a_finetuned_model_predicts_from_pixels_what_it_scored_from_the_cache(
    detr, drawn_clips, tmp_path, name
):
    data = str(drawn_clips.with_name("two_frames.json"))
    settings = ["DATASETS.TRAIN", data, "DATASETS.TEST", data, "SOLVER.MAX_ITER", 3]
    cfg = config(name, tmp_path, *settings, "OUTPUT_DIR", tmp_path / "run")
    trainer = RelationTrainer(cfg)
    trainer.train()
    rows = (tmp_path / "run/inference/predictions.json").read_bytes()
    shutil.rmtree(tmp_path / "run/inference")
    evaluate_only(cfg)
    assert (tmp_path / "run/inference/predictions.json").read_bytes() == rows
    assert trainer.model.vocabulary == Vocabulary.of([load_dataset(data)])
    row = json.loads((tmp_path / "run/inference/predictions.json").read_text())[0]
    predictor = Predictor(tmp_path / "run/model_final.pth", min_score=0)
    best = predictor(load_dataset(data).records[0]["file_name"]).relations[0]
    scored = row["subject"]["score"] * row["object"]["score"] * row["predicate_scores"][0]
    assert best.score == pytest.approx(scored, rel=0.02)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(detr, drawn_clips, tmp_path):
    settings = ["DATASETS.TRAIN", drawn_clips.with_name("two_frames.json"), "SOLVER.MAX_ITER", 3]
    cfg = config(
        "pst", tmp_path, *settings, "SOLVER.CHECKPOINT_PERIOD", 2, "OUTPUT_DIR", tmp_path / "run"
    )
    unbroken = RelationTrainer(cfg)
    unbroken.train()
    for name in ("model_final.pth", "model_0000003.pth"):
        (tmp_path / "run" / name).unlink()
    resumed = RelationTrainer(cfg, resume=True)
    resumed.train()
    assert resumed.start_iter == 2 and any(one["muon"] for one in resumed.optimizer.param_groups)
    found, expected = (one.model.network.state_dict() for one in (resumed, unbroken))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


@torch.no_grad()
def test_pictures_of_other_sizes_in_a_batch_change_nothing(model):
    batch = [random_sample(0, (60, 100)), random_sample(1, (80, 40))]
    together = model.eval().predict(batch)[0]
    for sample, found in zip(batch, together, strict=True):
        [alone], _ = model.predict([sample])
        np.testing.assert_allclose(found.detections.boxes, alone.detections.boxes, atol=1e-3)
        np.testing.assert_allclose(found.predicate_scores, alone.predicate_scores, atol=1e-4)


def test_each_weight_gets_a_gradient_even_from_a_picture_without_labels(model):
    """Training on several processes needs that."""
    empty = random_sample(0, relations=())
    empty["instances"] = empty["instances"][:0]
    model.train().zero_grad()
    sum(model([empty]).values()).backward()
    gradients = {name: one.grad for name, one in model.named_parameters() if one.requires_grad}
    assert [
        name for name, one in gradients.items() if one is None or not one.isfinite().all()
    ] == []


def test_the_cache_knows_the_architecture_and_its_own_damage(model, drawn, tmp_path):
    record, cfg = load_dataset(drawn).records[0], config("dds", tmp_path)
    features = FeatureCache(cfg, model)(record).features
    [entry] = tmp_path.rglob("*.safetensors")
    entry.write_bytes(entry.read_bytes()[:1000].ljust(entry.stat().st_size, b"\0"))
    assert FeatureCache(cfg, model)(record).features.equal(features)

    cfg = config("dds", tmp_path, "MODEL.RESNETS.RES5_DILATION", 2)
    dilated = build_relation_model(cfg, VOCABULARY)
    dilated.load_state_dict(model.state_dict())
    assert not FeatureCache(cfg, dilated)(record).features.equal(features)


def test_a_detection_that_the_crop_removes_has_no_score(tmp_path, monkeypatch):
    boxes, logits = torch.tensor([[0.1, 0.1, 0.1, 0.1], [0.7, 0.7, 0.2, 0.2]]), torch.zeros(2, 92)
    logits[:, 1] = torch.tensor([9.0, 5.0])
    frozen = FrozenOutput(torch.zeros(1, 20, 20), DetrOutput(boxes, logits, torch.zeros(2, 256)))
    mapper = FeatureMapper(
        config("dds", tmp_path),
        lambda record: frozen,
        [NO_PHOTOS],
    )
    monkeypatch.setattr(mapper, "_random_crop", lambda grid: (grid // 2, grid // 2))
    cropped = mapper({"width": 64, "height": 64, "annotations": [], "relations": []})["frozen"]
    scores = cropped.detr.logits.softmax(-1)[:, :-1].amax(-1)
    assert scores.tolist() == [0, logits[1].softmax(-1)[1]]


def test_what_the_prior_learns_does_not_depend_on_its_correction(model, monkeypatch):
    """If it did, each could make up for the other without end."""
    proposer, gradients = model.network.proposer, []
    bias = proposer.relatedness.bias
    for shift in (0, -3):
        torch.manual_seed(0)
        monkeypatch.setattr(bias, "data", bias.data + shift)
        model.train().zero_grad()
        sum(model([random_sample(0)]).values()).backward()
        gradients.append(proposer.prior.relatedness.weight.grad)
    assert gradients[0].any()
    torch.testing.assert_close(*gradients)
