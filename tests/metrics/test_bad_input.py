"""A mistake gives status 2 and a short message that names the file and the record."""

import codecs
import gzip
import json
import math
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relation_det.metrics import PROTOCOLS, InputError, analyze, evaluate
from relation_det.utils.files import atomic_write
from relation_det.utils.json_text import JsonText
from tests.metrics.scenes import HORSE, LEFT, PERSON, RIDE, RIDER, RIGHT, perfect_rows, row, scene


def inputs():
    truth = scene([RIDER], [RIDER])
    return truth, perfect_rows(truth)


def put(root, path, value):
    reduce(getitem, path[:-1], root)[path[-1]] = value


def assert_refused(result, *words):
    status, output, message = result
    assert (status, output) == (2, "")
    assert len(message.splitlines()) <= 2
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["image_id"], 77, "image_id 77"),
        (["image_id"], 2**63, "image_id"),
        (["image_id"], "1.jpg", "image_id"),
        (["subject", "category_id"], -1, "subject category_id -1"),
        (["object", "category_id"], 2**63 - 1, "object category_id"),
        (["predicate_ids", 0], 3, "predicate 3"),
        (["predicate_scores", 0], math.nan, "NaN"),
        (["predicate_scores", 0], "nan", "predicate_scores"),
        (["predicate_scores", 0], -2.5, "logits"),
        (["subject", "score"], math.inf, "Infinity"),
        (["subject", "bbox", 0], -math.inf, "Infinity"),
        (["object", "bbox", 2], -4, "negative size"),
        (["object", "bbox"], [1, 2, 3], "length 4"),
        (["predicate_scores"], [0.5, 0.5], "length 2"),
        (["subject"], {"bbox": LEFT, "category_id": 0}, "score"),
    ],
)
def test_bad_row_far_into_a_file(command, path, value, cause):
    truth, rows = inputs()[0], [row(*RIDER) for _ in range(3000)]
    put(rows[2500], path, value)
    assert_refused(command(truth, rows), "predictions.json", "row [2500]", cause)
    with pytest.raises(InputError, match=r"predictions: row \[2500\]"):
        evaluate("vrd", truth, rows)


def test_rows_that_list_every_predicate_may_be_followed_by_others(command):
    truth = scene([RIDER], [RIDER])
    truth["rel_categories"] = [{"id": id, "name": f"verb {id}"} for id in range(50)]
    every = {"predicate_ids": [*range(50)], "predicate_scores": [0.5] + [0.25] * 49}
    rows = [row(*RIDER) | every] * 3000
    assert evaluate("vg", truth, [*rows, row(*RIDER, image=1)])["with/R@20"] == 100
    for change, cause in (
        ({"predicate_scores": [-1] * 50}, "logits"),
        ({"predicate_scores": [1] * 49}, "length 49"),
        ({"predicate_ids": [*range(1, 51)]}, "predicate 50"),
    ):
        assert_refused(command(truth, [*rows, rows[0] | change], protocol="vg"), "[3000]", cause)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["images", 1, "id"], 0, "used twice"),
        (["images", 1, "known_categories"], [8], "known category 8"),
        (["annotations", 1, "image_id"], 5, "image_id 5"),
        (["annotations", 1, "category_id"], 5, "category_id 5"),
        (["annotations", 1, "bbox"], [0, 0, 5, -5], "negative size"),
        (["annotations", 1, "bbox"], [0, math.nan, 5, 5], "NaN"),
        (["rel_annotations", 1, "subject_id"], 99, "subject_id 99"),
        (["rel_annotations", 1, "object_id"], 1, "another image"),
        (["rel_annotations", 1, "predicate_id"], 9, "predicate_id 9"),
    ],
)
def test_bad_ground_truth(command, path, value, cause):
    truth, rows = inputs()
    put(truth, path, value)
    assert_refused(command(truth, rows), "ground-truth.json", f"{path[0]}[1]", cause)


@pytest.mark.parametrize("broken", [0, 1])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: data[:-1], "cut off"),
        (lambda data: b"", "empty"),
        (lambda data: data + b"\n" + data, "line 2"),
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
        (gzip.compress, "compressed"),
        (lambda data: data.replace(b'"bbox"', b'"x":%b"bbox"' % (b"[" * 10**6), 1), "nested"),
    ],
)
def test_broken_file(command, broken, damage, cause):
    files = [json.dumps(content).encode() for content in inputs()]
    files[broken] = damage(files[broken])
    assert_refused(command(*files), ["ground-truth.json", "predictions.json"][broken], cause)


def test_swapped_files(command):
    truth, rows = inputs()
    assert_refused(command(rows, truth), "ground-truth.json", "swapped")
    assert_refused(command([], truth), "ground-truth.json", "swapped")
    assert_refused(command(truth, truth), "predictions.json", "swapped")


def test_nothing_to_score(command):
    assert_refused(command(scene([]), []), "ground-truth.json", "rel_annotations")
    assert_refused(command(*inputs(), protocol="coco"), "coco", "hico-qpic")
    assert_refused(command(*inputs(), protocol=None), "--protocol")


def test_spatial_predicate_given_object_first(command):
    truth, rows = inputs()
    truth["rel_categories"][RIDE]["reversed"] = True
    rows.append(row(RIGHT, HORSE, RIDE, PERSON, LEFT))
    assert_refused(command(truth, rows, protocol="ag"), "row [2]", "'ride'", "object first")
    assert command(truth, rows, protocol="vrd")[0] == 0


def test_limits(command, monkeypatch):
    crowd = scene([RIDER] * 4000)
    assert_refused(command(crowd, perfect_rows(crowd), protocol="hico"), "image 0", "limit")
    assert_refused(command(*inputs(), "--bootstrap", 10**9), "resamples")
    monkeypatch.setattr("relation_det.utils.json_text.MAX_FILE_BYTES", 100)
    assert_refused(command(*inputs()), "ground-truth.json", "limit")


def test_files_as_other_tools_save_them(command):
    truth, rows = inputs()
    clean = command(truth, rows, "--json")
    respelled = [json.loads(json.dumps(content), parse_int=float) for content in (truth, rows)]
    saved = [json.dumps(content, indent=2).replace("\n", "\r\n") for content in respelled]
    assert command(*(codecs.BOM_UTF8 + text.encode() for text in saved), "--json") == clean


@pytest.mark.parametrize("extra", ["}, {" * 50, [{"a": 1}] * 50])
def test_extra_fields_that_look_like_the_gap_between_rows(monkeypatch, extra):
    truth = scene([RIDER] * 9)
    rows = perfect_rows(truth)[:8]
    expected = evaluate("vrd", truth, rows)
    rows[5]["note"] = extra
    monkeypatch.setattr("relation_det.metrics.row_chunks.CHUNK_BYTES", 100)
    assert evaluate("vrd", truth, rows) == expected


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from paths_in(child, (*path, key))


def assert_scored_or_refused(protocol, truth, rows):
    try:
        report = analyze(protocol, truth, rows, explain=True, box_ap=True, bootstrap=20)
    except InputError:
        return
    assert all(0 <= value <= 100 for value in report["metrics"].values())
    json.dumps(report, allow_nan=False)


protocols = st.sampled_from(list(PROTOCOLS))
values = st.sampled_from([None, True, "", "1", [], {}, [[]], 0, 1, 2, 1e9, 1e100, -(2**63)])


@pytest.mark.filterwarnings("error")
@settings(max_examples=300)
@given(protocols, st.sampled_from(list(paths_in(inputs()))), values | st.floats() | st.integers())
def test_any_value_anywhere_is_scored_or_refused(protocol, path, value):
    both = list(inputs())
    put(both, path, value)
    if not any(isinstance(content, str) for content in both):  # A string is a path.
        assert_scored_or_refused(protocol, *both)


@settings(max_examples=300)
@given(protocols, st.integers(0, 1), st.integers(0, 700), st.integers(0, 3), st.binary(max_size=3))
def test_any_damaged_bytes_are_scored_or_refused(protocol, broken, start, length, inserted):
    files = [json.dumps(content).encode() for content in inputs()]
    files[broken] = files[broken][:start] + inserted + files[broken][start + length :]
    assert_scored_or_refused(protocol, *(JsonText("file", data) for data in files))
