"""Getting the most from the machine."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import nn

from relation_det.modeling.layers.transformer import EncoderLayer


def mixed_precision_type(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # A CPU without these instructions emulates bfloat16, more slowly than it runs float32.
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


def why_the_gpu_is_idle() -> str:
    """Empty unless NVIDIA's driver lists a GPU that PyTorch cannot use."""
    if torch.cuda.is_available() or not (tool := shutil.which("nvidia-smi")):
        return ""
    if b"GPU 0" not in subprocess.run([tool, "-L"], capture_output=True).stdout:
        return ""
    if torch.version.cuda is None:
        return "this is PyTorch's CPU build. Delete .venv, and run `make env DEVICE=cuda`."
    return (
        f"PyTorch, built for CUDA {torch.version.cuda}, finds none. Check CUDA_VISIBLE_DEVICES, "
        "and that the driver is as new."
    )


@contextmanager
def without_tf32() -> Iterator[None]:
    """True float32 on a GPU, where convolutions otherwise round their inputs to 10 bits."""
    # PyTorch 2.9 added a second setting, and reading the first fails once the two are mixed.
    owner, name, off = torch.backends.cudnn, "allow_tf32", cast(Any, False)
    try:
        before = getattr(owner, name)
    except RuntimeError:
        owner, name, off = cast(Any, owner).conv, "fp32_precision", "ieee"
        before = getattr(owner, name)
    setattr(owner, name, off)
    try:
        yield
    finally:
        setattr(owner, name, before)


def compile_encoders(model: nn.Module) -> None:
    """Their layers share one program, for pictures of any size. Weights keep their names."""
    for layer in model.modules():
        if isinstance(layer, EncoderLayer):
            layer.compile(dynamic=True)
