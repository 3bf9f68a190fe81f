import json
import os
import signal

import av
import numpy as np
import pytest
from PIL import Image

from relation_det import Predictor
from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.inference.label_studio import to_task
from relation_det.metrics import evaluate
from relation_det.structures import Relations
from relation_det.utils.output_folder import LEDGER
from tests.data.builders import region, write_json
from tests.inference.scenes import (
    BLUE_BOX,
    RED_BOX,
    BlockModel,
    make_pairs,
    passing_block,
    save,
    scene_graph_file,
    write_video,
)

pytestmark = pytest.mark.usefixtures("blocks")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def predict(*arguments):
    *inputs, out = map(str, arguments)
    return main(["predict", *inputs, "--output", out])


def read(path):
    return json.loads(path.read_bytes())


def names_in(out):
    return [os.path.basename(image["file_name"]) for image in read(out / "graphs.json")["images"]]  # noqa: PTH119


def test_one_photo_prints_its_graph_and_writes_ranked_pairs(tmp_path, out, capsys):
    assert predict(save(tmp_path / "a.png"), out) == 0
    assert "<red 1, left of, blue 2> 0.90" in capsys.readouterr().out
    assert read(out / "predictions.json") == [
        {
            "image_id": 1,
            "subject": {"bbox": [10, 10, 40, 30], "category_id": 10, "score": 1},
            "object": {"bbox": [100, 60, 50, 50], "category_id": 30, "score": 1},
            "predicate_ids": [7, 8],
            "predicate_scores": pytest.approx([0.9, 0.2]),
        }
    ]
    assert {"id": 30, "name": "blue"} in read(out / "graphs.json")["categories"]
    assert all(
        (out / name).stat().st_size for name in ("pictures/0001-a.jpg", "diagrams/0001-a.svg")
    )


def test_odd_pictures_and_names_all_get_their_own_results(tmp_path, out):
    photos = tmp_path / "my photos"
    sizes = {
        "a/x.png": (1, 1),
        "b/x.png": (9000, 300),
        "b/x.JPG": (8660, 5774),
        "字 ?.png": (3, 900),
    }
    for name, size in sizes.items():
        save(photos / name, Image.new("L", size, 90))
    save(photos / "deep.png", np.full((20, 30), 40000, np.uint16))
    save(photos / f"{'long' * 62}.png", Image.new("1", (5, 5)))
    for ignored in "notes.txt", "._x.jpg":
        (photos / ignored).write_text("not a picture")
    assert predict(photos, photos / "a", out) == 0
    found = {(image["width"], image["height"]) for image in read(out / "graphs.json")["images"]}
    assert found == {*sizes.values(), (30, 20), (5, 5)}
    assert len(list(out.glob("pictures/*.jpg"))) == len(names_in(out)) == 6


def test_linked_folders_are_followed_once(tmp_path, out):
    photos, elsewhere = save(tmp_path / "in/a.png").parent, save(tmp_path / "other/b.png").parent
    (photos / "more").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(photos)
    assert predict(photos, "--no-pictures", out) == 0
    assert names_in(out) == ["a.png", "b.png"]


def test_a_rerun_leaves_no_stale_result_but_keeps_an_inspection(tmp_path, out):
    save(tmp_path / "a.png")
    labels = scene_graph_file(tmp_path / "labels.json", [{"id": 1, "file_name": "a.png"}])
    inspect = ["inspect", str(labels), "--output", str(out)]
    assert [main(inspect), predict(labels, out), predict(labels, "--no-pictures", out)] == [0] * 3
    assert [page.name for page in out.glob("*.html")] == ["inspection.html"]
    assert main(inspect) == 0


def test_unreadable_files_are_named_and_the_rest_written(tmp_path, out, capsys):
    photos = save(tmp_path / "photos/b.png").parent
    broken = ["a.jpg", "c.mp4", "d.HEIC"]
    for name in broken:
        (photos / name).write_bytes(b"broken")
    save(photos / "e.png")
    assert predict(photos, out) == 2
    messages, page = capsys.readouterr().err, (out / "index.html").read_text()
    assert all(name in messages and name in page for name in broken)
    assert names_in(out) == ["b.png", "e.png"]


def test_mistaken_inputs_end_in_a_message_and_no_output(tmp_path, out, capsys):
    photo, labels = save(tmp_path / "a.png"), tmp_path / "labels.json"
    scene_graph_file(labels, [{"id": 1, "file_name": "a.png"}], things=["cat"])
    (tmp_path / "empty").mkdir()
    for inputs, message in [
        ([tmp_path / "absent.jpg"], "no such file"),
        ([tmp_path / "empty"], "no photos or videos"),
        ([photo, labels], "must be the only input"),
        ([write_video(tmp_path / "a.mp4", passing_block(1)), "--label-studio"], "is for photos"),
        ([labels], "knows none of the annotation file's classes"),
    ]:
        assert predict(*inputs, out) == 2
        assert message in capsys.readouterr().err
        assert not out.exists()


@pytest.mark.parametrize("name", ["index.html", "predictions.json", "pictures/0001-a.jpg"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_in_the_way_stops_the_run(tmp_path, out, capsys, name, after_a_run):
    photo = save(tmp_path / "a.png")
    if after_a_run:
        predict(photo, out)
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    (out / name).write_text("mine")
    before = sorted(out.rglob("*"))
    assert predict(photo, out) == 2
    assert name in capsys.readouterr().err
    assert ((out / name).read_text(), sorted(out.rglob("*"))) == ("mine", before)


def test_a_second_run_into_the_photos_folder_replaces_only_our_files(tmp_path):
    first, second = save(tmp_path / "a.png"), save(tmp_path / "pictures/b.png")
    assert predict(tmp_path, tmp_path) == 0
    first.unlink()
    assert predict(tmp_path, tmp_path) == 0
    assert names_in(tmp_path) == ["b.png"]
    assert sorted(second.parent.iterdir()) == [second.with_name("0001-b.jpg"), second]


def test_an_earlier_result_given_as_input_is_not_replaced(tmp_path, out, capsys):
    predict(save(tmp_path / "a.png"), out)
    assert predict(out / "pictures/0001-a.jpg", out) == 2
    assert "is an input" in capsys.readouterr().err
    assert (out / "pictures/0001-a.jpg").exists()


def test_the_ledger_of_a_received_folder_cannot_delete_files_outside_it(tmp_path, out):
    photo, other = save(tmp_path / "a.png"), save(tmp_path / "other.png")
    out.mkdir()
    line = ["../other.png", other.stat().st_size, other.stat().st_mtime_ns]
    (out / LEDGER).write_text(json.dumps(line) + '\n["cut sho')
    assert predict(photo, out) == 0
    assert other.exists()


def test_ctrl_c_keeps_what_was_finished(tmp_path, out, monkeypatch):
    save(tmp_path / "in/a.png")
    write_video(tmp_path / "in/b.mp4", passing_block(12), fps=5)
    run_model = BlockModel.predict

    def interrupted(model, batch):
        if len(model.inputs) == 4:
            raise KeyboardInterrupt  # not the signal, which a background job ignores
        return run_model(model, batch)

    monkeypatch.setattr(BlockModel, "predict", interrupted)
    assert predict(tmp_path / "in", out) == 130
    assert [row["image_id"] for row in read(out / "predictions.json")] == [1, 2, 3, 4]
    assert names_in(out) == ["a.png", "b.mp4", "b.mp4", "b.mp4"]
    assert read(out / "intervals.json")[0]["last_frame"] == 3
    with av.open(out / "videos/0002-b.mp4") as video:
        assert len(list(video.decode(video=0))) == 3
    assert "Stopped early" in (out / "index.html").read_text()


def test_a_video_gives_intervals_with_lasting_ids(tmp_path, out):
    video = write_video(tmp_path / "a.mp4", passing_block(12))
    assert predict(video, "--fps", "all", "--min-score", "0.1", "--no-pictures", out) == 0
    keys = "subject_id", "predicate", "object_id", "start", "end"
    assert [[each[key] for key in keys] for each in read(out / "intervals.json")] == [
        [1, "left of", 2, 0, 0.7],
        [1, "above", 2, 0, 1.1],
    ]
    assert not list(out.glob("*/")) + list(out.glob("*.html"))


@pytest.mark.parametrize("name", ["bottle-detection.mp4", "one-by-one-person-detection.mp4"])
def test_real_videos_keep_their_length(shared, out, name):
    assert predict(shared / "data/video" / name, "--fps", "0.2", out) == 0
    with av.open(shared / "data/video" / name) as given, av.open(*out.glob("videos/*")) as drawn:
        times = [frame.time for frame in drawn.decode(video=0)]
        assert times == pytest.approx(np.arange(0, given.duration / 1e6, 5), abs=0.11)


def test_an_annotation_files_ids_are_used_so_that_it_can_be_scored(tmp_path, out):
    save(tmp_path / "a.png")
    relations = [(77, "red", RED_BOX, "Left_Of", "blue", BLUE_BOX)]
    relations += [(77, "blue", BLUE_BOX, "above", "red", RED_BOX)]
    truth = scene_graph_file(tmp_path / "truth.json", [{"id": 77, "file_name": "a.png"}], relations)
    assert predict(truth, out) == 0
    assert evaluate("vrd", truth, out / "predictions.json")["rel/k70/R@50"] == 50


def test_pre_annotations_accepted_as_they_are_read_back_as_the_graph(tmp_path, out):
    photo = save(tmp_path / "photos/a b#.png")
    assert predict(photo.parent, "--label-studio", "--min-score", "0.1", out) == 0
    tasks = read(out / "label_studio.json")
    export = tmp_path / "export.json"
    export.write_text(
        json.dumps([{"data": t["data"], "annotations": t["predictions"]} for t in tasks])
    )
    dataset = load_dataset(export)
    [record] = dataset.records
    assert record["file_name"] == str(photo)
    assert [tuple(box["bbox"]) for box in record["annotations"]] == [RED_BOX, BLUE_BOX]
    triplets = {(s, dataset.predicate_classes[p], o) for s, p, o in record["relations"]}
    assert triplets == {(0, "left of", 1), (0, "above", 1)}
    assert '<Relation value="left of" />' in (out / "label_studio.xml").read_text()


def test_a_rerun_that_reads_nothing_keeps_the_earlier_results(tmp_path, out):
    photo = save(tmp_path / "a.png")
    predict(photo, out)
    before = {file: file.read_bytes() for file in out.rglob("*.*")}
    photo.write_text("broken")
    assert predict(photo, out) == 2
    assert {file: file.read_bytes() for file in out.rglob("*.*")} == before


def test_sigterm_keeps_what_was_finished(tmp_path, out, monkeypatch):
    run_model = BlockModel.predict

    def terminated(model, batch):
        if len(model.inputs) == 2:
            assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            signal.raise_signal(signal.SIGTERM)
        return run_model(model, batch)

    monkeypatch.setattr(BlockModel, "predict", terminated)
    assert predict(write_video(tmp_path / "a.mp4", passing_block(9), fps=5), out) == 130
    assert names_in(out) == ["a.mp4"] * 2
    assert not list(out.rglob("*.partial"))


def test_a_link_to_itself_is_named_in_a_second_run_too(tmp_path, capsys):
    save(tmp_path / "a.png")
    (tmp_path / "loop.jpg").symlink_to("loop.jpg")
    for _ in range(2):
        assert predict(tmp_path, tmp_path) == 2
        assert "loop.jpg: no such picture" in capsys.readouterr().err


def test_a_folder_loses_no_file_in_silence(tmp_path, out, capsys):
    frames = passing_block(3)
    for name in "a.3gp", "b.m2ts":
        write_video(tmp_path / "clip.mp4", frames, fps=5).rename(tmp_path / name)
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "c.MPO", save_all=True, append_images=rest)
    first.save(tmp_path / "d.gif", save_all=True, append_images=rest, duration=200)
    (tmp_path / "e.CR3").write_text("raw")
    assert predict(tmp_path, out) == 0
    assert names_in(out) == ["a.3gp"] * 3 + ["b.m2ts"] * 3 + ["c.MPO"] + ["d.gif"] * 3
    assert ".cr3 (1)" in capsys.readouterr().err


def test_half_a_video_keeps_its_frames_and_ends_with_status_2(tmp_path, out, capsys):
    video = write_video(tmp_path / "a.mkv", passing_block(12) * 10, fps=5)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert predict(video, "--no-pictures", out) == 2
    assert "a.mkv is cut short" in capsys.readouterr().err
    assert 30 < len(names_in(out)) < 70


@pytest.mark.parametrize("labelled", [True, False])
def test_saved_rows_are_right_under_a_protocol_chosen_later(tmp_path, out, monkeypatch, labelled):
    """The true triplet ranks below 300 others, where no recall looks."""
    rows = [(1, (n, 0, 160, 9), 1, RED_BOX, [0.9, 0.9]) for n in range(150)]
    pairs = make_pairs([*rows, (0, RED_BOX, 2, BLUE_BOX, [0.1, 0.0])], (120, 160))
    relations = Relations.from_instances(pairs, ["red", "green", "blue"])
    monkeypatch.setattr(BlockModel, "predict", lambda *_: ([relations], None))
    images = [{"id": 1, "file_name": save(tmp_path / "a.png").name}]
    labels = [(1, "red", RED_BOX, "Left_Of", "blue", BLUE_BOX)]
    truth = scene_graph_file(tmp_path / "truth.json", images, labels)
    assert predict(truth if labelled else scene_graph_file(tmp_path / "a.json", images), out) == 0
    assert evaluate("hico", truth, out / "predictions.json")["default/full"] == 100


def test_predictions_keep_their_meaning_when_an_export_gains_a_class(tmp_path, out, capsys):
    def export(*more):
        graph = Predictor()(save(tmp_path / "photos/a.png"))
        task = to_task(graph, "photos/a.png")
        task["predictions"][0]["result"] += more
        return write_json(tmp_path / "test.json", [task | {"annotations": task["predictions"]}])

    def recall():
        files = [
            "--ground-truth",
            tmp_path / "test.json",
            "--predictions",
            out / "predictions.json",
        ]
        status = main(["evaluate", "--json", *map(str, files)])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)["rel/k1/R@50"]

    assert predict(export(), out) == 0
    capsys.readouterr()
    export(region("new", "apple"))
    assert recall() == 100
    nameless = read(out / "predictions.json")
    for row in nameless:
        del row["predicate_names"]
    write_json(out / "predictions.json", nameless)
    assert "class ids have shifted" in recall()
    export()
    assert recall() == 100
