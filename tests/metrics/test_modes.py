"""PredCls and SGCls, Visual Genome's own rules, and the table of all modes."""

import csv
import json

import pytest

from relation_det.cli.main import main
from relation_det.metrics import InputError, evaluate
from relation_det.metrics.failures import find_failures
from tests.metrics.scenes import (
    HAT,
    HORSE,
    LEFT,
    MIDDLE,
    NEAR,
    PERSON,
    RIDE,
    RIDER,
    RIGHT,
    WEAR,
    random_case,
    row,
    scene,
)
from tests.metrics.test_bad_input import assert_refused


def test_a_row_must_repeat_a_true_box_and_under_predcls_its_class(command):
    truth, rows = scene([RIDER]), [row(*RIDER)] * 3000
    moved, renamed = row(*RIDER[:4], [40.11, 0, 10, 10]), row(LEFT, HAT, *RIDER[2:])
    for mode in "sgcls", "predcls":
        result = command(truth, [*rows, moved], "--mode", mode, protocol="vg")
        assert_refused(result, "row [3000]", "its object [40.11, 0, 10, 10]", "sgdet")
    result = command(truth, [*rows, renamed], "--mode", "predcls", protocol="vg")
    assert_refused(result, "row [3000]", "its subject", "'hat', but 'person'", "sgcls")
    assert command(truth, [renamed], "--mode", "SGCls", protocol="vg")[0] == 0


def test_a_box_of_another_image_is_not_given():
    truth = scene([RIDER], [(MIDDLE, *RIDER[1:])])
    with pytest.raises(InputError, match="no box of image 1"):
        evaluate("vg", truth, [row(*RIDER, image=1)], mode="sgcls")


@pytest.mark.parametrize(
    ("protocol", "mode"), [("vrd", "sgcls"), ("vrd-reldn", "predcls"), ("hico", "predcls")]
)
def test_a_mode_that_the_benchmark_lacks_is_refused(command, protocol, mode):
    result = command(scene([RIDER]), [], "--mode", mode, protocol=protocol)
    assert_refused(result, f"{protocol} has no mode {mode}", "vg")


def test_what_was_given_is_never_the_cause_of_a_miss():
    truth = scene([RIDER, (MIDDLE, PERSON, WEAR, HAT, [60, 0, 5, 5])])
    for mode, subject, kinds in (
        ("sgdet", HAT, ["class", "box"]),
        ("sgcls", HAT, ["class", "association"]),
        ("predcls", PERSON, ["predicate", "association"]),
    ):
        failures = find_failures("vg", truth, [row(LEFT, subject, NEAR, HORSE, RIGHT)], mode)
        assert [failure["kind"] for failure in failures] == kinds


def test_a_listed_background_is_neither_ranked_nor_counted():
    truth = scene([RIDER])
    truth["rel_categories"].append({"id": 9, "name": "__background__"})
    rows = [row(*RIDER) | {"predicate_ids": [9, RIDE], "predicate_scores": [0.9, 0.1]}]
    result = evaluate("vg", truth, rows)
    assert (result["with/R@20"], result["with/mR@20"]) == pytest.approx((100, 100 / 3))


@pytest.fixture
def all_modes(tmp_path):
    """The command's arguments, and each mode's figures."""
    truth, rows = random_case(5, mode="predcls")
    (tmp_path / "truth.json").write_text(json.dumps(truth | {"protocol": "vg"}))
    figures = {}
    for mode, own in ("predcls", rows), ("sgcls", rows[::2]), ("sgdet", rows[::3]):
        (tmp_path / f"{mode}.json").write_text(json.dumps(own))
        figures[mode] = evaluate("vg", truth, own, mode)
    files = [str(tmp_path / f"{mode}.json") for mode in figures]
    truth = str(tmp_path / "truth.json")
    return [
        "evaluate",
        "--ground-truth",
        truth,
        "--predictions",
        *files,
        "--mode",
        *figures,
    ], figures


@pytest.mark.parametrize(("name", "separator"), [("t.md", "|"), ("t.TEX", "&"), ("", None)])
def test_all_modes_in_one_table(all_modes, tmp_path, capsys, name, separator):
    arguments, figures = all_modes
    assert main(arguments + ["--table", str(tmp_path / name)] * bool(name)) == 0
    text = (tmp_path / name).read_text() if name else capsys.readouterr().out
    lines = [
        [c.strip(" \\") for c in line.strip("|").split(separator)] for line in text.split("\n")
    ]
    columns = [f"{kind}@{k}" for kind in ("R", "mR") for k in (20, 50, 100)]
    assert ["mode", "setting", *columns] in lines
    for mode, metrics in figures.items():
        assert [mode, "no", *(f"{metrics[f'no/{name}']:.2f}" for name in columns)] in lines


def test_all_modes_as_csv_and_json(all_modes, tmp_path, capsys):
    arguments, figures = all_modes
    assert main([*arguments, "--json", "--table", str(tmp_path / "t.csv")]) == 0
    flat = {f"{mode}/{name}": v for mode, own in figures.items() for name, v in own.items()}
    assert json.loads(capsys.readouterr().out) == flat
    assert flat == {
        f"{line['mode']}/{line['setting']}/{name}": float(value)
        for line in csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
        for name, value in line.items()
        if "@" in name and value
    }


def test_files_and_modes_must_pair_up(all_modes, tmp_path, capsys):
    arguments, _ = all_modes
    (tmp_path / "notes.md").write_text("mine")
    for wrong, cause in (
        (arguments[:-1], "3 files"),
        ([*arguments[:-1], "sgcls"], "of its own"),
        ([*arguments, "--table", "t.xlsx"], ".tex"),
        ([*arguments, "--table", str(tmp_path / "notes.md")], "in the way"),
    ):
        assert_refused((main(wrong), *capsys.readouterr()), cause)
