"""Tells an annotation file's format by its content, and calls that reader."""

from dataclasses import replace
from pathlib import Path

import msgspec

from relation_det.data.dataset import Problem, RelationDataset
from relation_det.data.json_kinds import SCENE_GRAPH_TABLES, json_kind
from relation_det.data.readers import action_genome, hico_forms, matlab, scene_graph, vrd, yolo
from relation_det.data.readers.hico import read_hico
from relation_det.data.readers.label_studio import read_label_studio
from relation_det.data.readers.unrel import read_unrel
from relation_det.utils.errors import InputError
from relation_det.utils.json_text import JsonText, json_text

_KNOWN = "scene-graph JSON, COCO, YOLO, Label Studio's JSON, VRD, HICO-DET, Action Genome and UnRel"
_PICKLE_STARTS = (b"\x80", b"(dp", b"}q")


def read_annotation_file(path: Path, skip_dangling: bool = False) -> RelationDataset:
    """With `skip_dangling`, a scene graph's dangling ids are problems, not an error."""
    if path.is_dir():
        return yolo.read_yolo(path)
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"MATLAB"):
        return _read_matlab(path)
    if start.startswith(_PICKLE_STARTS):
        return _read_pickle(path)
    text = json_text(path)
    if b'"gtboxes"' in text.data[:10_000]:
        raise InputError(f"{path} is in the ODGT format. We read {_KNOWN}.")
    if path.suffix.lower() != ".json" and text.data.lstrip()[:1] not in (b"{", b"["):
        raise _unknown_format(path)
    return _read_json(path, text, skip_dangling)


def _read_json(path: Path, text: JsonText, skip_dangling: bool) -> RelationDataset:
    match json_kind(text):
        case "scene graph":
            return _read_scene_graph(path, text, skip_dangling)
        case "pictures":
            tables: dict = {table: [] for table in SCENE_GRAPH_TABLES}
            tables |= text.decode(dict[str, msgspec.Raw])
            return _read_scene_graph(path, json_text(tables, text.name), skip_dangling)
        case "ppdm":
            return read_hico(path, hico_forms.ppdm_images(path, text))
        case "fredzzhang":
            return read_hico(path, *hico_forms.zhang_images(path, text))
        case "label studio" | "label studio task" as kind:
            return read_label_studio(path, text, single_task=kind == "label studio task")
        case "vrd":
            return vrd.read_vrd(path)
        case "empty":
            raise InputError(f"{path} lists no images. Export or download it again.")
        case "label studio min":
            raise InputError(f"{path} is JSON-MIN, which loses relations. Export as JSON.")
        case "predictions":
            raise InputError(f"{path} holds predictions. Give a file of annotations.")
        case "detections":
            raise InputError(f"{path} holds a detector's results, which go with predict --boxes.")
    raise _unknown_format(path)


def _read_scene_graph(path: Path, text: JsonText, skip_dangling: bool) -> RelationDataset:
    try:
        return scene_graph.read_scene_graph_file(path, text)
    except InputError:
        if not skip_dangling:
            raise
    text, problems = scene_graph.without_dangling_ids(text)
    return replace(scene_graph.read_scene_graph_file(path, text), problems=problems)


def _read_matlab(path: Path) -> RelationDataset:
    sizes = matlab.variable_sizes(path)
    if "annotations" in sizes:
        return read_unrel(path, vrd.find_file(path.parent.parent / "vrd", vrd.TRAIN_FILE))
    if splits := [split for split in ("test", "train") if sizes.get(f"bbox_{split}")]:
        dataset = read_hico(path, hico_forms.official_images(path, splits[0]))
        return _test_split_only(dataset, path, "hico") if len(splits) == 2 else dataset
    if "anno_test" in sizes:
        raise InputError(f"{path} has HICO's labels but no boxes. Give anno_bbox.mat.")
    if "triplets" in sizes:
        raise InputError(f"{path} only lists UnRel's triplets. Give annotations.mat.")
    raise _unknown_format(path)


def _read_pickle(path: Path) -> RelationDataset:
    if path.name not in (action_genome.OBJECT_FILE, action_genome.PERSON_FILE):
        raise InputError(
            f"{path} is a pickle, and the only one we read is Action Genome's "
            f"{action_genome.OBJECT_FILE}, under that name."
        )
    splits = action_genome.read_action_genome(path.parent)
    train, test = splits["train"], splits["test"]
    if train.records and test.records:
        return _test_split_only(test, path, "ag")
    return test if test.records else train


def _test_split_only(test: RelationDataset, path: Path, name: str) -> RelationDataset:
    message = (
        f"{path.name} holds both splits, and its path means the test split. Train on {name}_train."
    )
    problem = Problem("test split only", message, fatal=True)
    return replace(test, problems=[problem, *test.problems])


def _unknown_format(path: Path) -> InputError:
    return InputError(f"{path} is in no annotation format that we know. We read {_KNOWN}.")
