"""Golden cases, put into each project's layout and scored by the lines that the docs show."""

import json
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from relation_det.metrics import InputError, evaluate
from relation_det.metrics.adapters import from_qpic, from_sttran
from tests.metrics.test_docs import examples

ROLES = "subject", "object"


class Tensor:
    """As on a GPU: NumPy cannot read it until it is moved."""

    def __init__(self, values, type=float):
        self._values = np.array(values, type)

    def detach(self):
        return self

    def cpu(self):
        return self._values.view(_OnCpu)


class _OnCpu(np.ndarray):
    def is_floating_point(self):
        return False


def golden(shared, folder, protocol):
    names = "ground_truth", "predictions", f"expected_{protocol}"
    truth, rows, expected = (
        json.loads((shared / "golden" / folder / f"{name}.json").read_text()) for name in names
    )
    return truth, by_image(rows), expected


def by_image(records):
    grouped = defaultdict(list)
    for record in records:
        grouped[record["image_id"]].append(record)
    return grouped


def corners(entities, less=0):
    boxes = np.array([entity["bbox"] for entity in entities], float).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:] - less])


def table(rows, columns, first=0):
    scores = np.zeros((len(rows), columns))
    for at, row in enumerate(rows):
        scores[at, np.array(row["predicate_ids"], int) + first] = row["predicate_scores"]
    return scores


def assert_docs_give(expected, adapter, variables, capsys):
    [code] = [code for code in examples("adapters.md", "python") if f"{adapter}(" in code]
    assert len(list(filter(None, code.splitlines()))) == 5
    exec(code, variables)
    result = variables["scorer"].compute()
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert str(result) in capsys.readouterr().out


def test_qpic(shared, tmp_path, monkeypatch, capsys):
    truth, rows, expected = golden(shared, "hico", "hico-qpic")
    # The golden ids are alphabetical. QPIC counts in COCO's order, and hico_test has COCO's ids.
    splits = json.loads((shared / "data/hico/hoi_splits.json").read_text())
    coco_id = dict(enumerate(splits["coco_ids"]))
    label = {at: sorted(coco_id.values()).index(id) for at, id in coco_id.items()}
    for name, things, verbs in (
        ("categories", ["id"], []),
        ("rel_categories", [], ["id"]),
        ("annotations", ["category_id"], []),
        ("rel_annotations", [], ["predicate_id"]),
        ("triplet_categories", ROLES, ["predicate"]),
    ):
        for record in truth[name]:
            record |= {key: coco_id[record[key]] for key in things}
            record |= {key: record[key] + 1 for key in verbs}
    preds = []
    for image in truth["images"]:
        image.pop("known_categories", None)
        own = rows[image["id"]]
        entities = [row[role] for role in ROLES for row in own]
        pair_scores = np.array([row["subject"]["score"] * row["object"]["score"] for row in own])
        preds.append(
            {
                "labels": Tensor([label[entity["category_id"]] for entity in entities], int),
                "boxes": Tensor(corners(entities)),
                "verb_scores": Tensor(table(own, 117) * pair_scores[:, None]),
                "sub_ids": Tensor(range(len(own)), int),
                "obj_ids": Tensor(range(len(own), 2 * len(own)), int),
            }
        )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hico_test.json").write_text(json.dumps(truth))
    loader = SimpleNamespace(dataset=SimpleNamespace(annotations=truth["images"]))
    variables = {"preds": preds, "gts": [{"id": at} for at in range(len(preds))]}
    assert_docs_give(expected, "from_qpic", variables | {"data_loader": loader}, capsys)

    images = zip(preds, truth["images"], strict=True)
    text = json.dumps([row for one, image in images for row in from_qpic(one, image["id"])])
    assert evaluate("hico-qpic", truth, json.loads(text)) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(InputError, match="label 80"):
        from_qpic(preds[0] | {"labels": [80]}, 0)


@pytest.mark.parametrize("mode", ["sgdet", "sgcls", "predcls"])
def test_scene_graph_benchmark(shared, tmp_path, monkeypatch, capsys, mode):
    truth, rows, expected = golden(shared, f"vg/{mode}_2", "vg")
    predictions = []
    for image in truth["images"]:
        own = rows[image["id"]]
        entities = [row[role] for row in own for role in ROLES]
        scores = table(own, 51)
        scores[:, 0] = 0.99
        fields = {
            "pred_labels": Tensor([entity["category_id"] for entity in entities], int),
            "pred_scores": Tensor([entity["score"] for entity in entities]),
            "rel_pair_idxs": Tensor(np.arange(len(entities)).reshape(-1, 2), int),
            "pred_rel_scores": Tensor(scores),
        }
        boxes, size = corners(entities, less=1) * [2, 4, 2, 4], (2 * 640, 4 * 480)
        if mode == "sgcls":
            boxes[:, 2:] += 1 - boxes[:, :2]
        form = "xywh" if mode == "sgcls" else "xyxy"
        predictions.append(
            SimpleNamespace(bbox=Tensor(boxes), size=size, mode=form, get_field=fields.get)
        )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vg150_test.json").write_text(json.dumps(truth))
    infos = [image | {"image_id": image["id"]} for image in truth["images"]]
    variables = {"dataset": SimpleNamespace(get_img_info=infos.__getitem__), "mode": mode}
    variables["predictions"] = predictions
    assert_docs_give(expected, "from_scene_graph_benchmark", variables, capsys)


GROUPS = {"attention": slice(0, 3), "spatial": slice(3, 9), "contacting": slice(9, 26)}


def sttran_labels(boxes, relations):
    person, *things = boxes
    frame = [{"person_bbox": corners([person], less=1)}]
    for thing in things:
        own = [one["predicate_id"] for one in relations if one["object_id"] == thing["id"]]
        frame.append({"class": thing["category_id"] + 1, "bbox": corners([thing], less=1)[0]})
        for group, span in GROUPS.items():
            within = [id - span.start for id in own if span.start <= id < span.stop]
            frame[-1][f"{group}_relationship"] = Tensor(within, int)
    return frame


def sttran_entry(frames, mode):
    rows = [row | {"frame": number} for number, own in enumerate(frames) for row in own]
    entities = [row[role] | {"frame": row["frame"]} for row in rows for role in ROLES]
    scores, prefix = table(rows, 26), "" if mode == "predcls" else "pred_"
    if mode != "sgdet":
        scores[:, :3] = np.log(scores[:, :3]) + 7
    return {f"{group}_distribution": Tensor(scores[:, span]) for group, span in GROUPS.items()} | {
        "boxes": Tensor(np.column_stack([[e["frame"] for e in entities], corners(entities, 1)])),
        f"{prefix}labels": Tensor([entity["category_id"] + 1 for entity in entities], int),
        f"{prefix}scores": Tensor([entity["score"] for entity in entities]),
        "pair_idx": Tensor(np.arange(len(entities)).reshape(-1, 2), int),
        "im_idx": Tensor([row["frame"] for row in rows]),
    }


@pytest.mark.parametrize(
    ("mode", "folder"),
    [("sgdet", "ag"), ("sgcls", "modes/ag_sgcls_1"), ("predcls", "modes/ag_predcls_1")],
)
def test_sttran(shared, capsys, monkeypatch, mode, folder):
    if mode == "sgdet":  # This case's attention scores do not add up to 1, so no logits give them.
        as_given = partial(from_sttran, attention_logits=False)
        monkeypatch.setattr("relation_det.metrics.adapters.from_sttran", as_given)
    truth, rows, expected = golden(shared, folder, "ag")
    boxes, relations = by_image(truth["annotations"]), by_image(truth["rel_annotations"])
    videos = defaultdict(list)
    for image in truth["images"]:
        videos[image["video_id"]] += [image] * bool(relations[image["id"]])
    names = [predicate["name"] for predicate in truth["rel_categories"]]
    dataset = SimpleNamespace(
        object_classes=["__background__", *(thing["name"] for thing in truth["categories"])],
        relationship_classes=names,
        **{f"{group}_relationships": names[span] for group, span in GROUPS.items()},
        video_list=[[image["file_name"] for image in video] for video in videos.values()],
        gt_annotations=[
            [sttran_labels(boxes[image["id"]], relations[image["id"]]) for image in video]
            for video in videos.values()
        ],
    )
    preds = [sttran_entry([rows[image["id"]] for image in v], mode) for v in videos.values()]
    expected = {name: value for name, value in expected.items() if "seen" not in name}
    variables = {"AG_dataset": dataset, "preds": preds, "mode": mode}
    assert_docs_give(expected, "from_sttran", variables, capsys)
    with pytest.raises(InputError, match="1 image_ids"):
        from_sttran(preds[0], [1], mode)
