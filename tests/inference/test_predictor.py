import threading

import numpy as np
import pytest
from PIL import Image

from relation_det import InputError, Predictor
from relation_det.data.mapper import Resize
from relation_det.data.preprocessing import Preprocessing
from relation_det.inference.inputs import find_inputs
from relation_det.runtimes.pytorch import BATCH_SIZES
from tests.inference.scenes import (
    BLUE_BOX,
    RED_BOX,
    paint,
    passing_block,
    save,
    scene_graph_file,
    write_video,
)
from tests.tiny import random_sample, save_model, tiny_model

UPRIGHT = Image.fromarray(paint(red=RED_BOX, blue=BLUE_BOX))


def assert_upright(graph):
    [relation] = graph
    assert (graph.width, graph.height, relation.predicate) == (160, 120, "left of")
    assert relation.subject.box == pytest.approx(RED_BOX, abs=1)
    assert relation.object.box == pytest.approx(BLUE_BOX, abs=1)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "RGB"),
        ("b c.jpeg", "CMYK"),
        ("照片.png", "RGBA"),
        ("d.GIF", "P"),
        ("e.webp", "RGB"),
    ],
)
def test_pictures_of_any_mode_give_the_same_boxes(blocks, tmp_path, name, mode):
    assert_upright(Predictor()(save(tmp_path / name, UPRIGHT.convert(mode), quality=95)))


@pytest.mark.parametrize(("orientation", "stored_turn"), [(3, 180), (6, 90), (8, 270)])
def test_boxes_are_in_the_picture_as_the_user_sees_it(blocks, tmp_path, orientation, stored_turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "a.jpg", UPRIGHT.rotate(stored_turn, expand=True), exif=exif, quality=95)
    assert_upright(Predictor()(path))
    with Image.open(path) as opened:
        assert_upright(Predictor()(opened))


def test_a_phone_video_is_turned_upright(blocks, tmp_path):
    stored = np.ascontiguousarray(np.rot90(np.asarray(UPRIGHT)))
    [graph] = Predictor()(write_video(tmp_path / "phone.MOV", [stored], rotation=-90))
    assert_upright(graph)


def test_arrays_may_be_views_and_grey_but_not_floats_or_channels_first(blocks):
    predictor = Predictor()
    assert_upright(predictor(np.asarray(UPRIGHT)[..., ::-1].copy()[..., ::-1]))
    assert predictor(np.zeros((30, 40), np.uint8)).width == 40
    for wrong in np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 9), np.uint8):
        with pytest.raises(InputError, match="uint8 RGB array"):
            predictor(wrong)


def test_a_smaller_short_side_shrinks_the_input_and_not_the_boxes(blocks):
    graph = Predictor(short_side=60)(UPRIGHT)
    assert blocks.inputs[0]["image"].shape == (3, 60, 80)
    assert graph.relations[0].object.box == pytest.approx(BLUE_BOX, abs=2)
    assert blocks.cfg.INPUT.MIN_SIZE_TEST == 120


@pytest.mark.parametrize(
    "setting",
    [
        *({"fps": 0}, {"fps": np.nan}, {"short_side": 10**6}),
        *({"min_score": 50}, {"precision": 50}, {"max_relations": 0}),
    ],
)
def test_settings_out_of_range_are_refused(blocks, setting):
    with pytest.raises(InputError, match="must be"):
        Predictor(**setting)


def test_state_runs_through_a_video_and_no_further(blocks, tmp_path):
    for name in "1.mp4", "2.mp4":
        write_video(tmp_path / name, passing_block(2))
    save(tmp_path / "3.png")
    save(tmp_path / "4.png")
    Predictor(fps=None)(tmp_path)
    assert [given["state"] or 0 for given in blocks.inputs] == [0, 1, 0, 1, 0, 0]


def test_the_rate_picks_frames_by_time(blocks, tmp_path):
    graphs = Predictor(fps=2.5)(write_video(tmp_path / "a.mp4", passing_block(10), fps=10))
    assert [(graph.frame_id, graph.time) for graph in graphs] == [(1, 0), (5, 0.4), (9, 0.8)]


def test_a_files_frames_run_in_order_whatever_order_it_lists_them_in(blocks, tmp_path):
    for at, frame in enumerate(passing_block(3)):
        save(tmp_path / f"{at}.png", frame)
    images = [
        {"id": at, "file_name": f"{at}.png", "video_id": 1, "frame_id": at} for at in (2, 0, 1)
    ]
    graphs = Predictor()(scene_graph_file(tmp_path / "clip.json", images))
    assert [graph.relations[0].subject.box[0] for graph in graphs] == [0, 10, 20]
    assert int(blocks.inputs[-1]["state"]) == 2


def test_iterating_reads_little_ahead_and_leaves_no_thread(blocks, tmp_path, monkeypatch):
    predictor, prepared, threads = Predictor(fps=None), [], threading.active_count()
    prepare = predictor._prepare
    monkeypatch.setattr(predictor, "_prepare", lambda one: prepared.append(1) or prepare(one))
    graphs = predictor.iterate(write_video(tmp_path / "a.mp4", passing_block(12)))
    next(graphs)
    graphs.close()
    assert (len(prepared), threading.active_count()) == (2, threads)


def test_an_unreadable_file_raises_unless_there_is_a_handler(blocks, tmp_path):
    (tmp_path / "a.jpg").write_text("not a picture")
    save(tmp_path / "b.png")
    with pytest.raises(InputError, match=r"a\.jpg"):
        Predictor()(tmp_path)
    errors = []
    assert len(list(Predictor().iterate(tmp_path, on_error=errors.append))) == len(errors) == 1


def test_a_pil_image_with_broken_exif_is_taken_as_it_stands(blocks):
    picture = Image.fromarray(paint(red=RED_BOX, blue=BLUE_BOX))
    picture.info["exif"] = b"Exif\0\0broken"
    assert Predictor()(picture).relations[0].subject.box == pytest.approx(RED_BOX)


@pytest.mark.parametrize("name", ["vrd/dds_R_50", "quick/dds_video_tiny"])
def test_a_list_goes_in_batches_of_one_size_and_gives_each_pictures_own_graph(
    name, tmp_path, monkeypatch
):
    weights = save_model(tiny_model(name), tmp_path / "model.pth")
    predictor = Predictor(weights, "cpu", min_score=0, max_relations=3, float32=True)
    sizes = [(64, 96), (96, 64), (128, 192), (64, 96)]
    pictures = [random_sample(*one)["image"].permute(1, 2, 0).numpy() for one in enumerate(sizes)]
    monkeypatch.setitem(BATCH_SIZES, "cpu", 16)  # as on a GPU
    batches, run = [], predictor.model.predict
    predictor.model.predict = lambda batch: batches.append(len(batch)) or run(batch)
    calls = [{}]
    if predictor.model.network.takes_boxes:
        boxes = [[[1, 1, 30, 30], [9, 20, 60, 40 + at]] for at in range(4)]
        calls.append({"boxes": boxes, "classes": [["a", "b"]] * 4})
    for given in calls:
        batches.clear()
        graphs = predictor(pictures, **given)
        assert batches == [3, 1]
        for at, graph in enumerate(graphs):
            alone = predictor(pictures[at], **{key: each[at] for key, each in given.items()})
            found, expected = ([(r.score, *r.object.box) for r in one] for one in (graph, alone))
            assert len(found) == 3
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
    assert predictor([]) == []
    with pytest.raises(InputError, match="an entry for each picture"):
        predictor(pictures, boxes=[[1, 1, 30, 30]])


@pytest.mark.parametrize("sides", [(0, 0), (64, 100), (480, 640), (800, 1333)])
def test_pictures_are_resized_as_detectron2_resizes_them(sides):
    random = np.random.default_rng(0)
    for size in [(1, 900), (480, 640), (333, 333), *random.integers(2, 700, (12, 2))]:
        rgb = random.integers(256, size=(*size, 3), dtype=np.uint8)
        expected = Resize(*sides).get_transform(rgb).apply_image(rgb)
        np.testing.assert_array_equal(Preprocessing("BGR", *sides)(rgb), expected[..., ::-1])


def test_live_video_gets_starter_fast_unless_weights_are_chosen(blocks, monkeypatch):
    loaded, live = [], find_inputs([0])  # nothing is opened until it runs
    monkeypatch.setattr("relation_det.modeling.load_model", lambda w, _: loaded.append(w) or blocks)
    for weights in (None, "starter"):
        Predictor(weights).for_inputs(live).runtime(for_boxes=False)
    assert loaded == ["starter", "starter-fast", "starter"]
