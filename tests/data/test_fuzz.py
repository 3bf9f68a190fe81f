"""A damaged file either loads, and can then be inspected and converted, or gets a short error."""

import copy
import json
import os
import pickle
import random
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from relation_det import InputError
from relation_det.data.formats import read_annotation_file
from relation_det.data.pictures import picture_size, read_picture
from relation_det.data.problems import find_problems
from relation_det.data.video import read_video, read_video_frame
from relation_det.data.writer import to_scene_graph
from relation_det.metrics.ground_truth import read_ground_truth
from relation_det.workflows.inspect_summary import summarise, summary_text
from tests.data import builders
from tests.data.builders import arrow, region, task, write_json

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
ODD_VALUES = [None, True, -1, 0, 3.5, 10**30, 1e308, "", "x", "a\0b", "n" * 5000, [], [[]], {}]
NAME, BOX = "HICO_test2015_00000001.jpg", [1, 2, 30, 40]
DOCUMENTS = {
    "scene graph": json.loads(Path(__file__).with_name("converted.json").read_text()),
    "label studio": [task(1, region("a", "dog"), region("b", "cat"), arrow("a", "b", "on"))],
    "vrd": {
        "a.jpg": [
            {"predicate": 0} | {end: {"category": 1, "bbox": BOX} for end in ("subject", "object")}
        ]
    },
    "ppdm": [
        {
            "file_name": NAME,
            "annotations": [{"bbox": BOX, "category_id": 1}, {"bbox": BOX, "category_id": 5}],
            "hoi_annotation": [{"subject_id": 0, "object_id": 1, "category_id": 5}],
        }
    ],
    "psg": builders.psg(),
    "visual genome": builders.visual_genome(),
    "zhang": {
        "filenames": [NAME],
        "size": [[64, 48]],
        "annotation": [{"boxes_h": [BOX], "boxes_o": [BOX], "hoi": [3]}],
    },
}


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def changed(document):
    """The document with one value removed or replaced by an odd one, in a seeded order."""
    changes = [(place, value) for place in places(document) for value in [..., *ODD_VALUES]]
    for place, value in random.Random(0).sample(changes, min(2 * ROUNDS, len(changes))):
        result = copy.deepcopy(document)
        parent = reduce(getitem, place[:-1], result)
        if value is ...:
            del parent[place[-1]]
        else:
            parent[place[-1]] = value
        yield result


def damage(path):
    data, draw = path.read_bytes(), random.Random(0)
    for _ in range(ROUNDS):
        at = draw.randrange(len(data))
        path.write_bytes(data[:at] + draw.randbytes(1) + draw.choice([data[at + 1 :]] * 3 + [b""]))
        yield


def use(path):
    dataset = read_annotation_file(path, skip_dangling=True)
    summary_text(summarise("", dataset, find_problems(dataset)))
    try:
        read_ground_truth(to_scene_graph(dataset, path.parent))
    except InputError as error:
        pytest.fail(f"the file loads, but its conversion does not: {error}")


def is_refused(action, path):
    try:
        action(path)
    except InputError as error:
        assert str(path.parent) in str(error)
        assert str(error).count("\n") <= 1
        return True
    return False


@pytest.mark.parametrize("name", DOCUMENTS)
def test_json(tmp_path, name):
    path = write_json(builders.write_vrd(tmp_path), DOCUMENTS[name])
    use(path)
    assert sum(is_refused(use, path) for _ in damage(path))
    assert sum(is_refused(use, write_json(path, document)) for document in changed(DOCUMENTS[name]))


def test_pickles(tmp_path):
    objects = {f"A.mp4/{n}.png": [builders.ag_object(bbox=[1.0, 2, 3, 4])] for n in range(3)}
    path = builders.write_action_genome(tmp_path, objects, protocol=4)
    use(path)
    refusals = 0
    for document in changed(objects):
        path.write_bytes(pickle.dumps(document))
        refusals += is_refused(use, path)
    assert refusals
    builders.write_action_genome(tmp_path, objects, protocol=4)
    assert sum(is_refused(use, path) for _ in damage(path.with_name("person_bbox.pkl")))


def test_matlab(tmp_path):
    path = builders.write_hico_mat(tmp_path / "a.mat", test=[(NAME, (64, 48), [(1, BOX, BOX)])])
    use(path)
    assert sum(is_refused(use, path) for _ in damage(path))


def test_hdf5(tmp_path):
    path = builders.write_vg150(tmp_path, [builders.VG150_IMAGE])
    use(path)
    assert sum(is_refused(use, path) for _ in damage(path))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "gif"])
def test_pictures(tmp_path, suffix):
    path = builders.write_picture(tmp_path / f"a.{suffix}", (8, 8), orientation=6)
    assert sum(
        is_refused(read_picture, path) + is_refused(picture_size, path) for _ in damage(path)
    )


def test_videos(tmp_path):
    def read(path):
        return list(read_video(path, fps=5)), read_video_frame(str(path), 3)

    path = builders.write_video(tmp_path / "a.mp4", frames=4)
    assert sum(is_refused(read, path) for _ in damage(path))
