import csv
import json

import pytest

from relation_det.cli.main import main
from tests.inference.scenes import BLUE_BOX, RED_BOX, paint, passing_block, save, write_video

pytestmark = pytest.mark.usefixtures("blocks")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(*arguments):
    return main(["predict", *map(str, arguments), "--no-pictures", "--output", "."])


def table(name, *columns):
    with open(name, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return [[row[column] for column in columns] for row in csv.DictReader(file)]


def test_photos_give_a_row_for_each_match(tmp_path, capsys):
    save(tmp_path / "in/both.png")
    save(tmp_path / "in/lone.png", paint(red=RED_BOX))
    save(tmp_path / "in/other.png", paint(blue=BLUE_BOX))
    rules = "red left of blue", "red not left of blue", "RED left_of blue", "green above red"
    assert predict("in", *(f"--alert={rule}" for rule in rules), "--alert-seconds", 9) == 0
    assert table("alerts.csv", "rule", "file_name", "subject_id", "object_id", "subject_x2") == [
        ["red left of blue", "in/both.png", "1", "2", "50.0"],
        ["red not left of blue", "in/lone.png", "1", "", "50.0"],
    ]
    assert "0 alerts for 'green above red'" in capsys.readouterr().out
    assert predict("in") == 0
    assert not (tmp_path / "alerts.csv").exists()


@pytest.mark.parametrize(("seconds", "rows"), [(0, 4), (0.6, 4), (0.7, 2), (2, 0)])
def test_videos_give_a_row_for_each_interval_that_lasts(seconds, rows):
    for name in "a.mp4", "b.mp4":
        write_video(name, passing_block(14), fps=5)
    rules = "--alert", "red left of blue", "--alert", "red not left of blue"
    assert predict("a.mp4", "b.mp4", *rules, "--alert-seconds", seconds) == 0
    found = table("alerts.csv", "file_name", "predicate", "start", "end", "seconds")
    assert len(found) == rows
    if rows == 4:
        assert found[2:] == [
            ["b.mp4", "left of", "0.0", "1.4", "1.4"],
            ["b.mp4", "not left of", "2.0", "2.6", "0.6"],
        ]


def test_the_table_of_relations_is_the_graphs(tmp_path):
    write_video("a.mp4", passing_block(12), fps=5)
    assert predict(save(tmp_path / "a.png"), "a.mp4", "--precision", 0.1) == 0
    expected = [
        [image["id"], each["subject"], each["predicate"], each["object"], each["precision"]]
        for image in json.loads((tmp_path / "graphs.json").read_bytes())["images"]
        for each in image["relations"]
    ]
    columns = "image_id", "subject_id", "predicate", "object_id", "precision"
    assert table("relations.csv", *columns) == [list(map(str, row)) for row in expected]
    assert table("relations.csv", "bridged").count(["1"]) == 2


@pytest.mark.parametrize("name", ["=1+1", "+a", "-b", "@c", "\t=d"])
def test_names_stay_text_in_a_spreadsheet(blocks, tmp_path, name):
    blocks.vocabulary.thing_classes[0], blocks.vocabulary.thing_classes[2] = name, 'é, "字"'
    assert predict(save(tmp_path / "=a.png"), f"--alert={name} not above green") == 0
    assert (tmp_path / "relations.csv").read_bytes().startswith(b"\xef\xbb\xbfimage_id,")
    assert table("relations.csv", "file_name", "subject", "object") == [
        ["'=a.png", f"'{name}", 'é, "字"']
    ]
    assert table("alerts.csv", "rule", "subject") == [[f"'{name} not above green", f"'{name}"]]


def test_a_mistyped_rule_keeps_the_earlier_results(tmp_path, capsys):
    photo = save(tmp_path / "a.png")
    predict(photo, "--alert", "red left of blue")
    assert predict(photo, "--alert", "red left of bleu") == 2
    assert "The nearest are 'blue'" in capsys.readouterr().err
    assert len(table("alerts.csv")) == 1


def test_a_rule_that_the_threshold_decides_is_named(blocks, tmp_path, capsys):
    blocks.calibration["detected"]["by_predicate"]["above"] = [0.1] * 30
    assert predict(save(tmp_path / "a.png"), "--alert", "red not above blue") == 0
    assert "'above' reaches a precision of only 0.30" in capsys.readouterr().err
