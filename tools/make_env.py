"""Install Python, PyTorch and Detectron2 from conda-forge into a folder, without conda.

Detectron2 is not on PyPI. `make env` runs this script with a throwaway copy of
py-rattler, then adds relation_det and its PyPI dependencies with pip.
"""

import argparse
import asyncio
from pathlib import Path

from rattler import VirtualPackage, install, solve


def package_specs(device: str) -> list[str]:
    return [
        "python >=3.11,<3.14",
        "pip",
        f"detectron2 0.6.* {device}*",
        f"pytorch >=2.6 {device}*",
        "scipy",
    ]


async def create(prefix: str, device: str) -> None:
    machine = VirtualPackage.detect()
    if device == "auto":
        has_gpu = any(package.into_generic().name.normalized == "__cuda" for package in machine)
        device = "cuda" if has_gpu else "cpu"
    print(f"Installing the {device} build of Detectron2 into {prefix}", flush=True)
    records = await solve(["conda-forge"], package_specs(device), virtual_packages=machine)
    await install(records, prefix)
    preload_cpp_library(Path(prefix))


def preload_cpp_library(prefix: Path) -> None:
    """A wheel imported first, such as ONNX Runtime's, would load the system's older copy, and
    PyTorch would then fail to import."""
    if (prefix / "lib/libstdc++.so.6").exists():
        line = "import ctypes, sys; ctypes.CDLL(sys.prefix + '/lib/libstdc++.so.6')\n"
        for packages in prefix.glob("lib/python3.*/site-packages"):
            (packages / "preload_libstdcxx.pth").write_text(line)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.prefix, arguments.device))
