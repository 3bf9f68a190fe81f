"""Running a checkpoint in PyTorch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import torch

from relation_det import modeling
from relation_det.data.preprocessing import Preprocessing
from relation_det.modeling.attention_maps import attention_maps
from relation_det.modeling.hardware import compile_encoders, mixed_precision_type, without_tf32
from relation_det.modeling.int8 import runs_in_int8, use_int8
from relation_det.runtimes.runtime import Request, RuntimeOptions
from relation_det.structures import Relations

# By the type of device. A CPU gains nothing from batches, and its cache holds one picture best.
BATCH_SIZES = defaultdict(lambda: 16, cpu=1)


class TorchRuntime:
    def __init__(self, weights: str, options: RuntimeOptions) -> None:
        self.model = model = modeling.load_model(weights, options.device)
        if runs_in_int8(model) and not options.float32:
            use_int8(model)
        elif options.compile:
            compile_encoders(model)
        self.device, self.preprocessing = str(model.device), Preprocessing.of_config(model.cfg)
        self.vocabulary, self.provenance = model.vocabulary, model.provenance
        self.calibration = model.calibration
        mixed = model.cfg.SOLVER.AMP.ENABLED and options.mixed_precision and not options.float32
        self._dtype = mixed_precision_type(model.device) if mixed else None

    def require_mode(self, has_boxes: bool) -> None:
        self.model.require_mode(has_boxes)

    def __call__(self, requests: Sequence[Request]) -> list[tuple[Relations, Any]]:
        results = {}
        for batch in self._batches(requests):
            with torch.no_grad(), self._precision():
                found, states = self.model.predict([_as_sample(requests[at]) for at in batch])
            for row, at in enumerate(batch):
                results[at] = found[row], None if states is None else states[row]
        return [results[at] for at in range(len(requests))]

    def attention(self, request: Request) -> dict[str, Any]:
        return attention_maps(self.model, _as_sample(request))

    def _batches(self, requests: Sequence[Request]) -> Iterator[tuple[int, ...]]:
        """Only what needs no padding goes together, so that no result depends on its neighbours."""
        alike = defaultdict(list)
        for at, (pixels, _, given, _) in enumerate(requests):
            alike[pixels.shape, None if given is None else len(given)].append(at)
        for positions in alike.values():
            yield from batched(positions, BATCH_SIZES[self.model.device.type])

    def _precision(self) -> Any:
        return (
            torch.autocast(self.model.device.type, self._dtype) if self._dtype else without_tf32()
        )


def _as_sample(request: Request) -> dict[str, Any]:
    height, width = request.size
    return {
        "image": torch.from_numpy(request.pixels).permute(2, 0, 1),
        "height": height,
        "width": width,
        "detections": request.given,
        "state": request.state,
    }
