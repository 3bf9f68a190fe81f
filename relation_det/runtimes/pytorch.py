"""Running a checkpoint in PyTorch."""

from typing import Any

import numpy as np
import torch

from relation_det import modeling
from relation_det.data.mapper import Sample, prepare_picture
from relation_det.modeling.attention_maps import attention_maps
from relation_det.modeling.hardware import compile_encoders, mixed_precision_type, without_tf32
from relation_det.runtimes.video_states import VideoStates
from relation_det.structures import Detections, Relations
from relation_det.utils.files import AnyPath


class TorchRuntime:
    def __init__(
        self,
        weights: AnyPath,
        device: str | None = None,
        short_side: int | None = None,
        float32: bool = False,
        compile: bool = False,
    ) -> None:
        self.model = model = modeling.load_model(weights, device)
        if compile:
            compile_encoders(model)
        self.vocabulary, self.provenance = model.vocabulary, model.provenance
        self.calibration = model.calibration
        self._cfg = model.cfg.clone()
        mixed = self._cfg.SOLVER.AMP.ENABLED and not float32
        self._dtype = mixed_precision_type(model.device) if mixed else None
        if short_side is not None:
            self._cfg.defrost()
            sizes = self._cfg.INPUT
            scale = short_side / (sizes.MIN_SIZE_TEST or short_side)  # 0 means "never resize"
            sizes.MAX_SIZE_TEST = round(sizes.MAX_SIZE_TEST * scale)
            sizes.MIN_SIZE_TEST = short_side

    def prepare(self, rgb: np.ndarray) -> Sample:
        """It needs no model, so another thread can do it ahead."""
        return prepare_picture(self._cfg, rgb)

    def __call__(self, sample: Sample, states: VideoStates, given: Detections | None) -> Relations:
        """`states` are those of one video, and move on by this frame."""
        batch = states.attach([{**sample, "detections": given, "starts_clip": False}])
        with torch.no_grad(), self._precision():
            [relations], next_states = self.model.predict(batch)
        states.keep([0], next_states)
        return relations

    def attention(self, sample: Sample, given: Detections | None) -> dict[str, torch.Tensor]:
        return attention_maps(self.model, {**sample, "detections": given})

    def _precision(self) -> Any:
        return (
            torch.autocast(self.model.device.type, self._dtype) if self._dtype else without_tf32()
        )
