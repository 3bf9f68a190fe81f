import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import ONNX Runtime themselves
# The hub's client overflows on a timeout of years, whenever it has to wait for a connection.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 3600:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SAMPLES = Path(os.environ.get("RELATION_DET_TEST_DATA", Path(__file__).parents[2] / "shared"))
HAS_SAMPLES = (SAMPLES / "golden").is_dir()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is at hand, a skip would hide a test that no longer runs."""
    report = yield
    is_strict = os.environ.get("CI", "").lower() == "true" and HAS_SAMPLES
    if is_strict and report.skipped and "GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"with CI=true: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of sample files and golden values, which is not part of the project."""
    if not HAS_SAMPLES:
        pytest.skip("the sample files are absent: set RELATION_DET_TEST_DATA to their folder")
    return SAMPLES.resolve()


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """The annotation file of 15 drawn pictures."""
    from relation_det.demo.drawing import draw_dataset

    return draw_dataset(tmp_path_factory.mktemp("drawn"), 15, seed=0)


@pytest.fixture(scope="session")
def drawn_clips(tmp_path_factory):
    """The annotation file of 7 drawn clips, of 1 to 4 frames. Beside it: two_frames.json."""
    from relation_det.demo.drawing import draw_dataset

    path = draw_dataset(tmp_path_factory.mktemp("clips"), 7, seed=0, video=True)
    file = json.loads(path.read_text())
    file["images"] = [one for one in file["images"] if one["frame_id"] <= 4 - one["video_id"] % 4]
    for name, images in [(path.name, file["images"]), ("two_frames.json", file["images"][:2])]:
        kept, file["images"] = {image["id"] for image in images}, images
        for table in ("annotations", "rel_annotations"):
            file[table] = [row for row in file[table] if row["image_id"] in kept]
        path.with_name(name).write_text(json.dumps(file))
    return path


@pytest.fixture(scope="session")
def detr():
    """The hub name of DETR, once its weights are downloaded."""
    from relation_det.utils.errors import InputError
    from relation_det.weights.hub import weights_file

    try:
        weights_file("facebook/detr-resnet-50")
    except InputError as error:
        pytest.skip(str(error))
    return "facebook/detr-resnet-50"


@pytest.fixture
def vrd_small(shared, monkeypatch):
    """Makes the names vrd_train, vrd_val and vrd_test stand for 800 real photos."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(shared / "data/vrd_small"))
    return shared / "data/vrd_small/vrd"
