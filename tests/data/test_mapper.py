import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from relation_det.config.files import load_config
from relation_det.data.dataset import RelationDataset
from relation_det.data.mapper import RelationMapper, prepare_picture
from relation_det.data.mirroring import mirror_images, one_sided_predicates

DATASET = RelationDataset(
    [],
    ["red", "green", "blue"],
    ["on the left of", "on the right of", "near", "right behind"],
    [],
    [],
)
BOXES = [[5, 5, 35, 45], [80, 50, 110, 90], [160, 10, 195, 40]]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """Each class's box is painted in its own channel, so the pixels show where it went."""
    pixels = np.zeros((100, 200, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(BOXES):
        pixels[y1:y2, x1:x2, channel] = 255
    path = tmp_path_factory.mktemp("mapper") / "boxes.png"
    Image.fromarray(pixels).save(path)
    annotations = [{"bbox": b, "bbox_mode": 0, "category_id": n} for n, b in enumerate(BOXES)]
    relations = [(0, 0, 1), (0, 2, 1), (2, 1, 1), (0, 0, 2)]
    sizes = {"image_id": 1, "width": 200, "height": 100}
    return {"file_name": str(path), "annotations": annotations, "relations": relations, **sizes}


def mapper(*overrides):
    sizes = ["INPUT.MIN_SIZE_TRAIN", [80, 120], "MODEL.RELATION.TRAIN.SIZES_BEFORE_CROP", [100]]
    cfg = load_config("vrd/dds_R_50.yaml", [*sizes, "INPUT.CROP.SIZE", [60, 140], *overrides])
    return RelationMapper(cfg, datasets=[DATASET])


@given(st.integers(0, 10_000))
def test_relations_stay_true_under_crops_and_flips(record, seed):
    np.random.seed(seed)
    sample = mapper()(record)
    boxes, classes = sample["instances"].gt_boxes, sample["instances"].gt_classes.tolist()
    for box, channel in zip(boxes.tensor.numpy(), classes, strict=True):
        rows, columns = np.nonzero(sample["image"][channel].numpy() > 127)
        assert box == pytest.approx(
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1.5
        )
    across = boxes.get_centers()[:, 0]
    for subject, predicate, object_ in sample["relations"]:
        if predicate < 2:
            assert (across[subject] < across[object_]) == (predicate == 0)
    survivors = [(s, o) for s, _, o in record["relations"] if s in classes and o in classes]
    assert [(classes[s], classes[o]) for s, _, o in sample["relations"]] == survivors


def test_crops_drop_boxes_and_flips_happen(record):
    np.random.seed(0)
    map_record = mapper()
    samples = [map_record(record) for _ in range(40)]
    assert {len(sample["relations"]) for sample in samples} >= {0, 2, 4}
    assert {sample["relations"][0][1] for sample in samples if len(sample["relations"]) == 4} == {
        0,
        1,
    }


def test_a_sided_predicate_without_a_twin_prevents_the_flip(record):
    np.random.seed(0)
    map_record = mapper("INPUT.CROP.ENABLED", False)
    for _ in range(20):
        across = map_record({**record, "relations": [(0, 3, 1)]})["instances"].gt_boxes.tensor[:, 0]
        assert across[0] < across[1]


def test_a_sided_predicate_is_found_by_its_boxes_in_any_language(record):
    relations = [(0, 0, 1), (1, 0, 2), (0, 0, 2), (0, 1, 1), (2, 1, 1)]
    one_sided = one_sided_predicates([{**record, "relations": relations}] * 8)
    assert mirror_images(["links von", "nahe"], one_sided=one_sided) == [-1, 1]


def test_a_picture_without_boxes_maps_to_an_empty_sample(record):
    sample = mapper()({**record, "annotations": [], "relations": []})
    assert (len(sample["instances"]), sample["relations"]) == (0, [])


def test_mirror_images_by_name():
    names = [
        "Left_Of",
        "right_of",
        "leftHand",
        "bright",
        "links",
        "rechts",
        "on",
        "leftof",
        "rightof",
    ]
    assert mirror_images(names, [("links", "rechts")]) == [1, 0, -1, 3, 5, 4, 6, 8, 7]


@pytest.mark.parametrize(
    ("size", "resized"), [((1, 1), (800, 800)), ((2, 9000), (1, 1333)), ((480, 640), (800, 1067))]
)
def test_any_shape_of_picture_can_be_prepared(size, resized):
    sample = prepare_picture(load_config("vrd/dds_R_50.yaml"), np.zeros((*size, 3), np.uint8))
    assert (sample["image"].shape[1:], sample["height"], sample["width"]) == (resized, *size)


@pytest.mark.parametrize(
    ("photos", "each", "one_sided"), [(1, 1, False), (5, 1, False), (2, 20, False), (8, 1, True)]
)
def test_a_side_needs_more_photos_than_chance_explains(photos, each, one_sided):
    boxes = [{"bbox": [0, 0, 9, 9]}, {"bbox": [20, 0, 29, 9]}]
    records = [{"annotations": boxes, "relations": [(0, 3, 1)] * each}] * photos
    assert one_sided_predicates(records) == [3] * one_sided
