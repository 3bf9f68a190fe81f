"""A Detectron2 detector, from its config and weights."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.data import MetadataCatalog
from detectron2.modeling import build_model
from torch import Tensor

from relation_det.data.detections import from_detector
from relation_det.data.mapper import prepare_picture
from relation_det.modeling.detectors.registry import (
    DETECTOR_REGISTRY,
    Detector,
    DetectorOptions,
    most_confident,
)
from relation_det.structures import Detections
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.weights.checkpoint import read_contents, tensors_of

MIN_SCORE = 0.5


@DETECTOR_REGISTRY.register()
class Detectron2Detector(Detector):
    @staticmethod
    def takes(source: Any) -> bool:
        return not callable(source) and Path(source).suffix.lower() in (".yaml", ".yml")

    def __init__(self, source: Any, options: DetectorOptions) -> None:
        path = user_path(source)
        self._min_score = MIN_SCORE if options.min_score is None else options.min_score
        self._cfg = cfg = _read_config(path)
        cfg.MODEL.DEVICE = options.device
        cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = cfg.MODEL.RETINANET.SCORE_THRESH_TEST = (
            self._min_score
        )
        known = (MetadataCatalog.get(name).get("thing_classes") for name in cfg.DATASETS.TRAIN)
        self._names = options.classes or next(filter(None, known), None)
        if not self._names:
            raise InputError(f"{path}: names no classes. Give them all, in order, with --classes.")
        try:
            self._model = build_model(cfg).eval()
        except (KeyError, AssertionError) as error:
            raise InputError(f"{path}: its model cannot be built ({error}).") from error
        # A finished run's config still names the weights that it started from.
        trained = path.with_name("model_final.pth")
        weights = options.weights or (trained if trained.is_file() else cfg.MODEL.WEIGHTS)
        stored, own = _read_weights(user_path(weights)), self._model.state_dict()
        for name, value in own.items():
            if name not in stored or stored[name].shape != value.shape:
                raise InputError(
                    f"{weights}: has nothing that fits {name} of {path}. Name the trained "
                    "weights with --detector-weights."
                )
        self._model.load_state_dict({name: stored[name] for name in own})

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> Detections:
        [output] = self._model([prepare_picture(self._cfg, rgb)])
        return most_confident(from_detector(rgb.shape[:2], output, self._names), self._min_score)


def _read_config(path: Path) -> CfgNode:
    if not path.is_file():
        raise InputError(f"{path}: no such config file.")
    cfg = get_cfg()
    cfg.set_new_allowed(True)  # keys vary with Detectron2's version
    try:
        cfg.merge_from_file(str(path), allow_unsafe=False)
    except Exception as error:  # yacs and PyYAML have no one type
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: is not a Detectron2 config in plain YAML ({reason}).") from None
    return cfg


def _read_weights(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Download it, and name it with --detector-weights.")
    return tensors_of(read_contents(path), str(path))
