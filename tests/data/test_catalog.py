import subprocess
import sys

import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog, get_detection_dataset_dicts
from detectron2.structures import BoxMode

from relation_det import InputError, register_relation_dataset
from relation_det.data.builtin import BUILTIN
from relation_det.data.catalog import load_dataset, register_builtin_datasets
from relation_det.data.formats import FORMATS
from tests.data.builders import named_relations, scene_graph, write_json, write_vrd


@pytest.fixture
def name(request):
    yield request.node.name
    for catalog in DatasetCatalog, MetadataCatalog:
        catalog.pop(request.node.name, None)


def test_registration_is_lazy_and_serves_detectron2(tmp_path, name):
    register_relation_dataset(name, tmp_path / "a.json")
    register_relation_dataset(name, tmp_path / "a.json")
    with pytest.raises(InputError, match="already registered"):
        register_relation_dataset(name, tmp_path / "b.json")
    write_json(tmp_path / "a.json", scene_graph())
    (record,) = get_detection_dataset_dicts(name)
    assert record["annotations"][0]["bbox_mode"] is BoxMode.XYXY_ABS
    assert MetadataCatalog.get(name).thing_classes == ["person", "horse"]
    assert MetadataCatalog.get(name).predicate_classes == ["ride", "near"]
    record["annotations"][0]["bbox"][0] = -1
    assert load_dataset(name).records[0]["annotations"][0]["bbox"] == [10, 20, 40, 45]


def test_builtin_names_follow_the_root(root):
    register_builtin_datasets()
    register_builtin_datasets()
    write_vrd(root / "vrd")
    assert DatasetCatalog.get("vrd_test")[0]["relations"] == [(0, 1, 1)]


@pytest.mark.parametrize("builtin", BUILTIN)
def test_a_missing_dataset_shows_its_tree(root, builtin):
    with pytest.raises(InputError, match="DETECTRON2_DATASETS") as error:
        load_dataset(builtin)
    assert str(root) in str(error.value)
    [layout] = [format.layout for format in FORMATS if builtin in format.names]
    assert layout.tree in str(error.value)


def test_a_users_own_catalog_entry(name):
    box = {"bbox": [1, 2, 3, 4], "bbox_mode": BoxMode.XYWH_ABS, "category_id": 0}
    record = {"file_name": "a.jpg", "width": 9, "height": 9, "annotations": [box, box]}
    DatasetCatalog.register(name, lambda: [record | {"relations": [[0, 0, 1]]}])
    with pytest.raises(InputError, match="predicate_classes"):
        load_dataset(name)
    MetadataCatalog.get(name).set(thing_classes=["cat"], predicate_classes=["on"])
    assert named_relations(load_dataset(name)) == {
        0: [("cat", (1, 2, 4, 6), "on", "cat", (1, 2, 4, 6))]
    }
    DatasetCatalog.remove(name)
    DatasetCatalog.register(name, lambda: [record | {"relations": [[0, 0, 2]]}])
    with pytest.raises(InputError, match="record 0: a relation's object is 2"):
        load_dataset(name)


def test_a_file_is_cached_until_it_changes(tmp_path):
    path = write_json(tmp_path / "a.json", scene_graph())
    assert load_dataset(path) is load_dataset(str(path))
    write_json(path, scene_graph() | {"rel_annotations": []})
    assert load_dataset(path).records[0]["relations"] == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([{"image": "a.jpg", "annotation_id": 1}], "JSON-MIN"),
        ([{"image_id": 1, "predicate_scores": []}], "holds predictions"),
        ({"a.jpg": []}, "needs objects.json"),
        (["person"], "no annotation format"),
        ([], "lists no images"),
    ],
)
def test_other_files_are_told_apart(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(write_json(tmp_path / "a.json", content))


def test_mistaken_names(tmp_path):
    for wrong, fix in ("VRD-test", "mean vrd_test"), (tmp_path, "folder"), ("a.json", "no such"):
        with pytest.raises(InputError, match=fix):
            load_dataset(wrong)


def test_reading_needs_no_torch(tmp_path):
    path = write_json(tmp_path / "a.json", scene_graph())
    code = (
        "import sys; from relation_det.cli.main import main; "
        "sys.exit(main(['inspect', sys.argv[1]]) or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True).returncode == 0
