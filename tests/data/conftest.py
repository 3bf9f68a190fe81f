import gzip
import shutil

import pytest


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty $DETECTRON2_DATASETS."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="session")
def benchmark_folder(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    files = {
        "vrd/json_dataset": ["vrd/annotations_*.gz", "vrd/objects.json", "vrd/predicates.json"],
        "hico_20160224_det": ["hico/instances_test2015.json.gz", "hico/anno.mat"],
        "unrel": ["unrel/*.mat"],
        "ag/annotations": ["ag/*.txt", "ag/constructed/*"],
    }
    for folder, patterns in files.items():
        (root / folder).mkdir(parents=True)
        for source in (path for pattern in patterns for path in (shared / "data").glob(pattern)):
            target = root / folder / source.name.replace(".constructed", "").removesuffix(".gz")
            if source.suffix == ".gz":
                target.write_bytes(gzip.decompress(source.read_bytes()))
            else:
                shutil.copyfile(source, target)
    return root


@pytest.fixture
def benchmarks(benchmark_folder, monkeypatch):
    """The sample annotation files, laid out as downloads, without pictures."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(benchmark_folder))
    return benchmark_folder
