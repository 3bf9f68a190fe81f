"""The benchmarks by name, and where their files lie under $DETECTRON2_DATASETS."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from relation_det.data.compositional import compositional_split
from relation_det.data.dataset import RelationDataset
from relation_det.data.formats import read_annotation_file
from relation_det.data.hico_vocabulary import UNSEEN_CLASSES
from relation_det.data.readers import action_genome, hico, hico_forms, unrel, vrd
from relation_det.utils.errors import InputError

LAYOUTS = {
    "vrd": """\
vrd/
  annotations_{train,test}.json  objects.json  predicates.json
  sg_dataset/sg_{train,test}_images/""",
    "hico": """\
hico_20160224_det/
  anno.mat
  anno_bbox.mat, or instances_{train,test}2015.json, or annotations/{trainval,test}_hico.json
  images/{train,test}2015/""",
    "ag": """\
ag/
  annotations/{object_bbox_and_relationship,person_bbox}.pkl
  annotations/{object,relationship}_classes.txt
  frames/001YG.mp4/000089.png ..., or videos/001YG.mp4 ...""",
    "unrel": """\
unrel/
  annotations.mat  annotated_triplets.mat
  images/""",
}
# The first name is the documented one. The others are what archives and other code bases make.
_HICO_FOLDERS = ("hico_20160224_det", "hico", "hico/hico_20160224_det", "hicodet")
_AG_FOLDERS = ("ag", "action_genome", "ActionGenome/dataset/ag")
_UNREL_FOLDERS = ("unrel", "unrel-dataset", "unrel/unrel-dataset")


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS") or "datasets").expanduser().absolute()


def _missing(root: Path, layout: str, wanted: str) -> InputError:
    return InputError(
        f"{wanted} was not found under {root}. Set DETECTRON2_DATASETS to a folder that holds:\n"
        + LAYOUTS[layout]
    )


def _find(root: Path, layout: str, folders: tuple[str, ...], *names: str) -> Path:
    paths = [root / folder / name for name in names for folder in folders]
    found = next((path for path in paths if path.is_file()), None)
    if found is None:
        raise _missing(root, layout, f"{folders[0]}/{names[0]}")
    return found


def _vrd_file(root: Path, name: str) -> Path:
    found = vrd.find_file(root / "vrd", name)
    if found is None:
        raise _missing(root, "vrd", f"vrd/{name}")
    return found


def _vrd(root: Path, name: str) -> RelationDataset:
    return vrd.read_vrd(_vrd_file(root, name))


def _vrd_part(root: Path, validation: bool) -> RelationDataset:
    return vrd.read_vrd_part(_vrd_file(root, vrd.TRAIN_FILE), validation)


def _hico(root: Path, split: str, setting: str | None = None) -> RelationDataset:
    ppdm = "trainval_hico.json" if split == "train" else "test_hico.json"
    zhang = f"instances_{split}2015.json"
    forms = "anno_bbox.mat", zhang, f"annotations/{zhang}", f"annotations/{ppdm}", ppdm
    path = _find(root, "hico", _HICO_FOLDERS, *forms)
    if path.suffix == ".mat":
        dataset = hico.read_hico(path, hico_forms.official_images(path, split))
    else:
        dataset = read_annotation_file(path)
    return hico.with_unseen_classes(dataset, setting, split == "train") if setting else dataset


def _action_genome(root: Path, split: str, variant: str = "") -> RelationDataset:
    path = _find(root, "ag", _AG_FOLDERS, f"annotations/{action_genome.OBJECT_FILE}")
    splits = _action_genome_splits(path.parent, variant == "sgdet", path.stat().st_mtime_ns)
    if variant == "compositional":
        train, test = compositional_split(splits["train"], splits["test"])
        return train if split == "train" else test
    return splits[split]


@lru_cache(maxsize=1)
def _action_genome_splits(folder: Path, sgdet: bool, version: int) -> dict[str, RelationDataset]:
    """One slow read gives both splits, and a training run needs both."""
    return action_genome.read_action_genome(folder, sgdet)


def _unrel(root: Path) -> RelationDataset:
    path = _find(root, "unrel", _UNREL_FOLDERS, "annotations.mat")
    if not path.with_name("annotated_triplets.mat").is_file():
        raise _missing(root, "unrel", "unrel/annotated_triplets.mat")
    return unrel.read_unrel(path, vrd.find_file(root / "vrd", vrd.TRAIN_FILE))


def _unrel_with_vrd(root: Path) -> RelationDataset:
    return unrel.with_vrd_images(_unrel(root), _vrd_file(root, vrd.TEST_FILE))


BUILTIN: dict[str, Callable[[Path], RelationDataset]] = {
    "vrd_train": partial(_vrd, name=vrd.TRAIN_FILE),
    "vrd_train_split": partial(_vrd_part, validation=False),
    "vrd_val": partial(_vrd_part, validation=True),
    "vrd_test": partial(_vrd, name=vrd.TEST_FILE),
    **{
        "_".join(filter(None, ("hico", setting, split))): partial(
            _hico, split=split, setting=setting
        )
        for setting in (None, *UNSEEN_CLASSES)
        for split in ("train", "test")
    },
    **{
        "_".join(filter(None, ("ag", variant, split))): partial(
            _action_genome, split=split, variant=variant
        )
        for variant in ("", "compositional", "sgdet")
        for split in ("train", "test")
    },
    "unrel_test": _unrel,
    "unrel_vrd_test": _unrel_with_vrd,
}
"""For each name, a function from the root folder to the dataset."""
