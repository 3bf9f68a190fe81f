"""Object detectors from `transformers`: with classes of their own, or prompted by text."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from relation_det.modeling.boxes import to_corners
from relation_det.modeling.detectors.registry import (
    DETECTOR_REGISTRY,
    Detector,
    DetectorOptions,
    most_confident,
)
from relation_det.postprocess.duplicates import find_duplicates
from relation_det.structures import Detections, to_numpy
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path
from relation_det.utils.names import ids_by_name
from relation_det.weights.hub import is_hub_name, load_pretrained

# Prompted detectors give lower scores.
MIN_SCORE, MIN_PROMPTED_SCORE = 0.5, 0.2
NMS_IOU = 0.6


@DETECTOR_REGISTRY.register()
class TransformersDetector(Detector):
    @staticmethod
    def takes(source: Any) -> bool:
        return not callable(source) and (user_path(source).is_dir() or is_hub_name(source))

    def __init__(self, source: Any, options: DetectorOptions) -> None:
        from transformers import MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING as PROMPTED

        config = load_pretrained("AutoConfig", source)
        self._is_prompted, self._device = type(config) in PROMPTED, options.device
        default = MIN_PROMPTED_SCORE if self._is_prompted else MIN_SCORE
        self._min_score = default if options.min_score is None else options.min_score
        kinds = "AutoImageProcessor", "AutoModelForObjectDetection"
        if self._is_prompted:
            if not options.classes:
                raise InputError(f"{source}: finds what it is asked for. Name that with --classes.")
            kinds = "AutoProcessor", "AutoModelForZeroShotObjectDetection"
            self._names, self._wanted = list(options.classes), range(len(options.classes))
        else:
            self._names = [config.id2label.get(at, "") for at in range(max(config.id2label) + 1)]
            self._wanted = self._own_classes(source, options.classes)
        self._processor, self._model = (load_pretrained(kind, source) for kind in kinds)
        self._model.eval().to(options.device)

    def _own_classes(self, source: Any, wanted: Any) -> Any:
        if not wanted:  # DETR calls the ids that COCO skips "N/A"
            return [at for at, name in enumerate(self._names) if name not in ("", "N/A")]
        found = ids_by_name(wanted, self._names, range(len(self._names)))
        if None in found:
            raise InputError(f"{source}: has no class {wanted[found.index(None)]!r}.")
        return found

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> Detections:
        prompt = {"text": [self._names]} if self._is_prompted else {}
        inputs = self._processor(images=Image.fromarray(rgb), return_tensors="pt", **prompt)
        outputs = self._model(**inputs.to(self._device))
        boxes, scores, labels = map(to_numpy, self._read(inputs, outputs, rgb.shape[:2]))
        found = Detections(boxes.clip(0, rgb.shape[1::-1] * 2), scores, labels, self._names)
        found = most_confident(found.take(np.isin(labels, self._wanted)), self._min_score)
        found = found.take(~find_duplicates(found.scores, [found.labels], [found.boxes], NMS_IOU))
        return replace(found, boxes=found.boxes.round(2))

    def _read(self, inputs: Any, outputs: Any, size: tuple[int, ...]) -> tuple[Any, Any, Any]:
        if hasattr(self._model.config, "max_text_len"):
            return self._read_by_token(inputs.input_ids[0], outputs, size)
        name = "post_process_grounded" if self._is_prompted else "post_process"
        read = getattr(self._processor, f"{name}_object_detection")
        [found] = read(outputs, threshold=self._min_score, target_sizes=[size])
        return found["boxes"], found["scores"], found["labels"]

    def _read_by_token(self, ids: Any, outputs: Any, size: tuple[int, ...]) -> tuple[Any, Any, Any]:
        """Grounding DINO scores each token of "cat. dog.", and its own reader joins such words."""
        tokenizer = self._processor.tokenizer
        is_stop = ids == tokenizer.convert_tokens_to_ids(".")
        is_word = ~is_stop & (ids != tokenizer.cls_token_id) & (ids != tokenizer.sep_token_id)
        chances = outputs.logits[0, :, : len(ids)].sigmoid()
        scores, tokens = (chances * is_word[: chances.shape[1]]).max(1)
        boxes = to_corners(outputs.pred_boxes[0]) * chances.new_tensor(size[::-1] * 2)
        return boxes, scores, is_stop.cumsum(0)[tokens]
