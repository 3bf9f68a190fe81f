"""Training by Detectron2's own classes, as examples/default_trainer.py does."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import LazyConfig, get_cfg, instantiate
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data import transforms as T
from detectron2.engine import DefaultPredictor, DefaultTrainer, SimpleTrainer, hooks
from detectron2.evaluation import inference_on_dataset
from detectron2.modeling import build_model
from detectron2.utils.visualizer import Visualizer

from examples.default_trainer import Trainer
from relation_det import (
    InputError,
    Predictor,
    RelationMapper,
    add_relation_config,
    config_from_checkpoint,
    draw_relations,
)
from relation_det.cli.main import main
from relation_det.config.files import load_config, packaged_config
from relation_det.data.catalog import load_dataset
from relation_det.data.pictures import read_picture
from relation_det.engine.run import evaluate_only
from relation_det.modeling import load_model
from relation_det.weights.sources import read_tensors, read_trained
from tests.test_docs import blocks
from tests.tiny import REDUCED, SHALLOW, save_model, tiny_model

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def quiet_afterwards():
    """`DefaultTrainer` sets up logging for good."""
    logger = logging.getLogger("detectron2")
    before = logger.level, logger.propagate, logger.handlers[:]
    yield
    logger.level, logger.propagate, logger.handlers = before


def stock_config(name, data, folder, *overrides, reduced=(*REDUCED, *SHALLOW)):
    cfg = get_cfg()
    add_relation_config(cfg)
    cfg.merge_from_file(str(packaged_config(f"{name}.yaml")))
    cfg.DATASETS.TRAIN = cfg.DATASETS.TEST = (str(data),)
    cfg.OUTPUT_DIR, cfg.MODEL.DEVICE = str(folder), "cpu"
    cfg.merge_from_list([*reduced, *overrides])
    cfg.freeze()
    return cfg


def trained(cfg):
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=False)
    trainer.train()
    return trainer


@pytest.fixture(scope="module")
def run(drawn, tmp_path_factory):
    """The example, run as a user would."""
    folder = tmp_path_factory.mktemp("stock")
    command = [sys.executable, EXAMPLES / "default_trainer.py", "--config-file"]
    command += [packaged_config("quick/pst_tiny.yaml"), "OUTPUT_DIR", folder]
    command += ["SOLVER.MAX_ITER", "12", "SOLVER.IMS_PER_BATCH", "4", "MODEL.DEVICE", "cpu"]
    command += [
        "DATASETS.TRAIN",
        json.dumps([str(drawn)]),
        "DATASETS.TEST",
        json.dumps([str(drawn)]),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Traceback" not in done.stdout + done.stderr and "R@50" in done.stdout
    return folder


@pytest.fixture
def photo(drawn):
    return load_dataset(drawn).records[0]["file_name"]


def test_its_checkpoint_gives_the_same_pairs_through_every_way_in(
    run, photo, tmp_path, monkeypatch
):
    weights, rgb = run / "model_final.pth", read_picture(photo)
    outputs = DefaultPredictor(config_from_checkpoint(weights))(rgb[:, :, ::-1])
    pairs = outputs["relations"]

    predictor = Predictor(weights, "cpu", min_score=0)
    [found] = predictor.run(predictor.find_inputs([photo]).clips)
    np.testing.assert_allclose(found.relations.predicate_scores, pairs.predicate_scores, atol=1e-5)

    command = ["predict", photo, "--weights", str(weights), "--min-score", "0"]
    assert main([*command, "--output", str(tmp_path / "results")]) == 0
    [graph] = json.loads((tmp_path / "results/graphs.json").read_text())["images"]
    assert graph["relations"][0]["score"] == pytest.approx(pairs.scores.max().item(), abs=1e-3)

    monkeypatch.setattr(type(predictor.model.network), "takes_boxes", False)  # one graph to trace
    for name in ("model.onnx", "model.safetensors"):
        assert main(["export", "--weights", str(weights), "--output", str(tmp_path / name)]) == 0
    assert Predictor(tmp_path / "model.safetensors", "cpu", min_score=0)(photo) == found.graph
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [scores] = session.run(["predicate_scores"], {"image": np.array(rgb)})
    np.testing.assert_allclose(np.sort(scores, 0), np.sort(pairs.predicate_scores, 0), atol=1e-4)


def test_the_visualizer_draws(run, photo):
    rgb, cfg = read_picture(photo), config_from_checkpoint(run / "model_final.pth")
    pairs = DefaultPredictor(cfg)(rgb[:, :, ::-1])["relations"]
    graph = Predictor(cfg.MODEL.WEIGHTS, "cpu", min_score=0)(photo)
    blank = Visualizer(rgb).get_output().get_image()
    without_arrows = draw_relations(Visualizer(rgb), graph.filter(2)).get_image()
    assert (Visualizer(rgb).draw_instance_predictions(pairs[:3]).get_image() != blank).any()
    assert (draw_relations(Visualizer(rgb), graph).get_image() != without_arrows).any()


def test_both_trainers_score_a_video_model_alike(drawn_clips, tmp_path):
    cfg = stock_config("quick/dds_video_tiny", drawn_clips, tmp_path, "SOLVER.MAX_ITER", 3)
    torch.manual_seed(0)
    trainer = trained(cfg)
    temporal = trainer.model.network.decoder.branches["object"].temporal
    assert all(one.grad.any() for one in temporal.feedforwards.parameters())

    loader, model = Trainer.build_test_loader(cfg, str(drawn_clips)), trainer.model.eval()
    with torch.no_grad():
        stock = [model(batch)[0]["relations"].predicate_scores for batch in loader]
    predictor = Predictor(tmp_path / "model_final.pth", "cpu")
    ours = predictor.run(predictor.find_inputs([drawn_clips]).clips)
    for theirs, prediction in zip(stock, ours, strict=True):
        np.testing.assert_allclose(theirs, prediction.relations.predicate_scores, atol=1e-5)


def test_a_paper_config_starts_from_the_hub_with_its_schedule_in_epochs(detr, drawn, tmp_path):
    sizes = "INPUT.MIN_SIZE_TRAIN", [64], "INPUT.MIN_SIZE_TEST", 64, "DATALOADER.NUM_WORKERS", 0
    trainer = Trainer(stock_config("hico/qpic_R_50", drawn, tmp_path, *sizes, reduced=()))
    trainer.resume_or_load()
    assert (trainer.max_iter, trainer.cfg.SOLVER.STEPS) == (141, (94,))  # 15 pictures, batch 16
    assert isinstance(trainer._trainer, SimpleTrainer) and not trainer.cfg.SOLVER.AMP.ENABLED
    classes = trainer.model.network.decoder.branches["object"].heads["object_class"][0]
    assert classes.weight[-1].equal(read_tensors(detr)["class_labels_classifier.weight"][-1])


@pytest.mark.parametrize(
    ("name", "start"), [("finetune/pst_R_50", "starter"), ("finetune/given_boxes", None)]
)
def test_fine_tuning_a_starter_takes_the_datas_classes(detr, drawn_clips, tmp_path, name, start):
    data = drawn_clips.with_name("two_frames.json")
    short = ["SOLVER.MAX_ITER", 1, "SOLVER.IMS_PER_BATCH", 2, "DATALOADER.NUM_WORKERS", 0]
    short += ["INPUT.MIN_SIZE_TRAIN", [96], "INPUT.MIN_SIZE_TEST", 96, "SOLVER.BASE_LR", 0.0]
    short += ["MODEL.WEIGHTS", start] if start else []
    cfg = stock_config(name, data, tmp_path, *short, reduced=())
    assert "R@50" in str(trained(cfg)._last_eval_results)
    stored, starter = read_trained(tmp_path / "model_final.pth"), read_trained(cfg.MODEL.WEIGHTS)
    assert stored.vocabulary.predicate_classes == load_dataset(data).predicate_classes
    assert stored.provenance.from_starter and stored.provenance.photos
    weight = "input_projection.projections.0.weight"
    assert stored.weights[weight].equal(starter.weights[weight].float())


def test_resuming_restores_the_step_and_the_optimiser(drawn, tmp_path):
    steps = "SOLVER.MAX_ITER", 4, "SOLVER.CHECKPOINT_PERIOD", 2
    cfg = stock_config("quick/dds_tiny", drawn, tmp_path, *steps)
    first, second = Trainer(cfg), Trainer(cfg)
    for trainer in (first, second):
        trainer.checkpointer.add_checkpointable("optimizer", trainer.optimizer)
    first.train()
    second.resume_or_load()
    assert second.start_iter == 4
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict(), atol=0, rtol=0)
    states = (trainer.optimizer.state_dict()["state"] for trainer in (first, second))
    torch.testing.assert_close(*states)


def test_our_command_scores_its_checkpoint_as_it_did(run, drawn, tmp_path):
    weights = run / "model_final.pth"
    cfg = load_config(run / "config.yaml", ["MODEL.WEIGHTS", weights, "OUTPUT_DIR", tmp_path])
    logged = json.loads((run / "metrics.json").read_text().splitlines()[-1])
    assert evaluate_only(cfg)[str(drawn)]["rel/k1/R@50"] == logged["vrd/rel/k1/R@50"]


def test_the_stock_builders_never_train_wrongly(drawn, tmp_path):
    trainer = DefaultTrainer(stock_config("quick/pst_tiny", drawn, tmp_path))
    assert isinstance(trainer.optimizer, torch.optim.AdamW)
    with pytest.raises(InputError, match="RelationMapper"):
        trainer.train()


def test_a_flip_among_the_augmentations_is_refused(drawn):
    mapper = RelationMapper(augmentations=[T.RandomFlip(1.0)])
    with pytest.raises(InputError, match="flip"):
        mapper(load_dataset(drawn).records[0])


def test_a_predictor_takes_only_weights_that_fit(detr, drawn, tmp_path):
    weights = str(save_model(tiny_model("vrd/dds_R_50"), tmp_path / "model.pth"))
    for changes, message in [
        (["MODEL.WEIGHTS", detr], "knows no relations"),
        (["MODEL.WEIGHTS", weights, "MODEL.DDS.OBJECT_DECODER_LAYERS", 3], "do not fit"),
        (["MODEL.WEIGHTS", weights, "MODEL.RELATION.ATTENTION_HEADS", 4], "ATTENTION_HEADS"),
        (["MODEL.WEIGHTS", weights, "MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.5], "min_score"),
    ]:
        with pytest.raises(InputError, match=message):
            DefaultPredictor(stock_config("vrd/dds_R_50", drawn, tmp_path, *changes))


def test_test_photos_among_the_training_photos_are_refused(drawn_clips, tmp_path):
    leaked = [str(drawn_clips.with_name("two_frames.json"))]
    given = ["DATASETS.TEST", leaked]
    trainer = Trainer(stock_config("quick/pst_tiny", drawn_clips, tmp_path, *given))
    with pytest.raises(InputError, match="training photos"):
        trainer.resume_or_load()


def test_other_models_keep_detectron2s_own_ways(tmp_path):
    cfg = get_cfg()
    add_relation_config(cfg)
    first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    DetectionCheckpointer(first, str(tmp_path)).save("other", iteration=3)
    assert DetectionCheckpointer(second).load(str(tmp_path / "other.pth")) == {"iteration": 3}
    assert second.weight.equal(first.weight)
    assert type(DefaultTrainer.build_optimizer(cfg, first)) is torch.optim.SGD


def test_the_lazy_config_trains_to_a_checkpoint_that_predicts(drawn, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pictures").symlink_to(drawn.with_name("pictures"))
    for name in ("train.json", "test.json"):
        Path(name).write_bytes(drawn.read_bytes())
    cfg = LazyConfig.load(str(EXAMPLES / "lazy_config.py"))
    cfg.dataloader.train.total_batch_size = 2
    cfg.optimizer.params.model = model = instantiate(cfg.model)
    trainer = SimpleTrainer(model, instantiate(cfg.dataloader.train), instantiate(cfg.optimizer))
    checkpointer = DetectionCheckpointer(model, str(tmp_path), trainer=trainer)
    trainer.register_hooks([hooks.LRScheduler(scheduler=instantiate(cfg.lr_multiplier))])
    checkpointer.resume_or_load(cfg.train.init_checkpoint, resume=False)
    trainer.train(0, 2)
    checkpointer.save("model_final")
    loader, evaluator = instantiate(cfg.dataloader.test), instantiate(cfg.dataloader.evaluator)
    assert "rel/k1/R@50" in inference_on_dataset(model, loader, evaluator)["vrd"]
    for name in ("my_train", "my_test"):
        DatasetCatalog.remove(name), MetadataCatalog.remove(name)

    again = load_model("model_final.pth", "cpu")
    torch.testing.assert_close(again.state_dict(), model.state_dict())
    assert len(Predictor("model_final.pth", "cpu", min_score=0)(photo))
    assert build_model(again.cfg).strides == {"stride8": 8, "stride16": 16}


def test_the_python_of_the_docs_page(run, drawn, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model_final.pth").symlink_to(run / "model_final.pth")
    Path("photo.jpg").symlink_to(photo)
    Path("train.json").symlink_to(drawn)
    names = {}
    for block in blocks(EXAMPLES.parent / "docs/detectron2.md", "python"):
        exec(block, names)
    assert read_picture("drawn.png").shape == read_picture(photo).shape
    assert len(names["outputs"]["instances"]) == len(names["outputs"]["graph"].entities)
    assert names["model"].network.decoder.queries.position.shape[1] == 50


def test_new_classes_keep_what_was_frozen_and_loaded(drawn, tmp_path):
    earlier = tiny_model("quick/pst_tiny")
    weights = str(save_model(earlier, tmp_path / "earlier.pth"))
    cfg = stock_config("quick/pst_tiny", drawn, tmp_path, "MODEL.WEIGHTS", weights)
    model = build_model(cfg)
    DetectionCheckpointer(model).load(weights)
    model.backbone.requires_grad_(False)
    optimizer = Trainer.build_optimizer(cfg, model)
    assert model.vocabulary.thing_classes == load_dataset(drawn).thing_classes
    assert set(optimizer.parameters) == set(model.parameters()) - set(model.backbone.parameters())
    torch.testing.assert_close(model.backbone.state_dict(), earlier.backbone.cpu().state_dict())
