import json
import shutil
from itertools import islice

import pytest
import torch

from relation_det.cli.main import main
from relation_det.cli.status import exit_status
from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.engine.step import split_into_micro_batches
from relation_det.engine.trainer import RelationTrainer
from relation_det.modeling import load_model
from tests.tiny import random_sample, tiny_model


def trainer_of(arguments):
    return RelationTrainer(load_config(arguments[2], arguments[3:]))


def test_a_run_ends_with_a_model_that_predicts_the_same(arguments, drawn, tmp_path):
    trainer = trainer_of(arguments(tmp_path))
    trainer.train()
    stored = torch.load(tmp_path / "model_final.pth", weights_only=True)
    assert stored["format_version"] == 2
    assert stored["config"]["MODEL"]["META_ARCHITECTURE"] == "PST"
    assert stored["vocabulary"]["thing_classes"] == load_dataset(drawn).thing_classes
    torch.testing.assert_close(
        load_model(tmp_path / "model_final.pth", "cpu").state_dict(), trainer.model.state_dict()
    )
    kept = sorted(file.name for file in tmp_path.glob("model_0*"))
    assert kept == ["model_0000004.pth", "model_0000005.pth", "model_0000006.pth"]

    predictions = (tmp_path / "inference/predictions.json").read_bytes()
    shutil.rmtree(tmp_path / "inference")
    assert main(arguments(tmp_path, flags=["--eval-only"])) == 0
    assert (tmp_path / "inference/predictions.json").read_bytes() == predictions


def test_a_used_folder_is_refused_and_left_alone(arguments, tmp_path, capsys):
    assert main(arguments(tmp_path, "SOLVER.MAX_ITER", 1)) == 0
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*")}
    assert main(arguments(tmp_path)) == 2
    assert "--resume" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*")} == before


def test_the_schedule_can_follow_the_size_of_the_data(arguments, tmp_path):
    epochs = ["MODEL.RELATION.TRAIN.EPOCHS", 4, "MODEL.RELATION.TRAIN.LR_DROP_EPOCHS", [3]]
    solver = trainer_of(arguments(tmp_path, "SOLVER.MAX_ITER", 0, *epochs)).cfg.SOLVER
    assert (solver.MAX_ITER, solver.STEPS) == (4 * 15 // 3, (3 * 15 // 3,))
    least = ["SOLVER.MAX_ITER", 0, "MODEL.RELATION.TRAIN.LEAST_STEPS", 50]
    assert trainer_of(arguments(tmp_path, *least, *epochs)).max_iter == 50


def test_passes_add_up_to_the_same_step(arguments, tmp_path):
    gradients = []
    for megapixels in (1, 0.001):
        settings = ["MODEL.RELATION.TRAIN.MEGAPIXELS_PER_PASS", megapixels]
        settings += ["MODEL.RELATION.DROPOUT", 0, "INPUT.MIN_SIZE_TRAIN", [64]]
        trainer = trainer_of(arguments(tmp_path, *settings))
        batch = next(iter(trainer.loader))
        assert len(split_into_micro_batches(batch, megapixels)) == (1 if megapixels == 1 else 3)
        trainer.step(batch)
        gradients.append([one.grad for one in trainer.optimizer.parameters])
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-3)


def test_training_hands_each_frame_the_state_of_the_one_before(arguments, tmp_path, monkeypatch):
    trainer = trainer_of(arguments(tmp_path, video=True))
    run, produced, continued = trainer.model.losses_and_state, {}, []

    def watched(batch, totals):
        losses, states = run(batch, totals)
        before = dict(produced)
        for sample, state in zip(batch, states, strict=True):
            video, frame = sample["video_id"], sample["frame_id"]
            continued.append(frame > 1)
            if frame == 1:
                assert sample["state"] is None
            else:
                assert any(sample["state"].equal(one) for one in before[video, frame - 1])
            produced[video, frame] = [*produced.get((video, frame), []), state]
        return losses, states

    monkeypatch.setattr(trainer.model, "losses_and_state", watched)
    for batch in islice(trainer.loader, 8):
        trainer.step(batch)
    assert 8 < sum(continued) < 21


@torch.no_grad()
def test_scoring_leaks_nothing_from_one_video_into_the_next():
    model = tiny_model("ag/dds_R_50").eval()

    def last_scores(*videos):
        run = model.eval()
        frames = [{**random_sample(len(videos) - n), "video_id": v} for n, v in enumerate(videos)]
        return [run([frame]) for frame in frames][-1][0]["relations"].predicate_scores

    assert last_scores(0, 1).equal(last_scores(1))
    assert last_scores(None, None).equal(last_scores(1))
    assert not last_scores(1, 1).equal(last_scores(1))


@pytest.mark.parametrize("reading_period", [1, 5], ids=["as on a CPU", "as on a GPU"])
def test_a_loss_that_is_not_finite_names_the_pictures(arguments, tmp_path, capsys, reading_period):
    trainer = trainer_of(arguments(tmp_path, "SOLVER.BASE_LR", 1e30))
    trainer.reading_period = reading_period
    assert exit_status("train", trainer.train) == 2
    assert "pictures/000" in capsys.readouterr().err
    newest = max(tmp_path.glob("model_*"))
    assert all(one.isfinite().all() for one in torch.load(newest)["model"].values())


def test_the_best_model_is_kept_across_a_resume(arguments, tmp_path, monkeypatch):
    scores = iter([10.0, 30.0, 20.0, 25.0])
    monkeypatch.setattr(
        "relation_det.engine.trainer.score_model",
        lambda *_: {"data": {"rel/k1/R@50": next(scores)}},
    )
    best = ["MODEL.RELATION.TRAIN.BEST_METRIC", "rel/k1/R@50", "TEST.EVAL_PERIOD", 1]
    assert main(arguments(tmp_path, *best, "SOLVER.MAX_ITER", 3)) == 0
    second = torch.load(tmp_path / "model_0000002.pth")["model"]
    assert main(arguments(tmp_path, *best, "SOLVER.MAX_ITER", 4, flags=["--resume"])) == 0
    torch.testing.assert_close(
        torch.load(tmp_path / "model_best.pth")["model"], second, atol=0, rtol=0
    )
    lines = map(json.loads, (tmp_path / "metrics.json").read_text().splitlines())
    assert [line["rel/k1/R@50"] for line in lines if "rel/k1/R@50" in line] == [10, 30, 20, 25]


def edited(drawn, change):
    file = json.loads(drawn.read_text())
    change(file)
    path = drawn.with_name("edited.json")
    path.write_text(json.dumps(file))
    return path


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("TRAIN", lambda file: file["images"][3].update(file_name="lost.png"), "lost.png"),
        ("TEST", lambda file: file["images"][3].update(file_name="lost.png"), "lost.png"),
        ("TRAIN", lambda file: file["rel_annotations"][0].update(object_id=999), "999"),
        ("TRAIN", lambda file: file["rel_annotations"].clear(), "No image has a relation"),
        ("TEST", lambda file: file["categories"][0].update(name="oval"), "'oval'"),
    ],
)
def test_mistakes_in_the_data_are_found_first(
    arguments, drawn, tmp_path, capsys, key, change, message
):
    assert main(arguments(tmp_path / "run", f"DATASETS.{key}", edited(drawn, change))) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["MODEL.RELATION.NUM_QUERIES", 2], "Raise MODEL.RELATION.NUM_QUERIES"),
        (["MODEL.RELATION.TRAIN.BEST_METRIC", "R@50"], "rel/k1/R@50"),
        (["MODEL.RELATION.PROTOCOL", "vdr"], "vrd"),
        (["MODEL.WEIGHTS", "nowhere/model.pth"], "no such checkpoint"),
        (["MODEL.BACKBONE.NAME", "resnet"], "build_resnet_backbone"),
        (["SOLVER.LR_SCHEDULER_NAME", "cosine"], "WarmupCosineLR"),
        (["MODEL.DEVICE", "gpu"], "cpu"),
    ],
)
def test_mistakes_in_the_settings_are_found_first(arguments, tmp_path, capsys, settings, message):
    assert main(arguments(tmp_path / "run", *settings)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
