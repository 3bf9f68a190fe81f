"""The one thing that Detectron2 needs of PyTorch's version."""

import warnings


class TorchTooNewError(ImportError):
    pass


def require_usable_torch() -> None:
    """Call it before importing Detectron2, which would fail deep inside fvcore."""
    import torch

    if not hasattr(torch.jit, "script"):
        raise TorchTooNewError(
            f"Detectron2 cannot be imported with torch {torch.__version__}, which has no "
            'torch.jit.script. Run: pip install "torch<2.16" torchvision'
        )
    # About functions that fvcore and Detectron2 script when imported, and that we never call.
    warnings.filterwarnings("ignore", "`torch.jit.script` is (deprecated|not supported)")
