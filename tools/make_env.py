"""Install Python, PyTorch and Detectron2 into a folder, without conda or a compiler.

`make env` runs this script with a throwaway copy of py-rattler, and then adds relation_det.
"""

import argparse
import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

from rattler import VirtualPackage, VirtualPackageOverrides, install, solve

# 2.16 removed torch.jit.script, which fvcore and Detectron2 call when they are imported.
TORCH = ["torch<2.16", "torchvision"]
# On Linux, PyPI has only the CUDA build.
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# PyPI's build is for CUDA 13, which an older driver cannot run.
CUDA_12_INDEX = "https://download.pytorch.org/whl/cu126"
DETECTRON2_NEEDS = [
    *("cloudpickle", "fvcore", "hydra-core", "iopath", "matplotlib", "omegaconf", "pillow"),
    *("pycocotools", "tabulate", "tensorboard", "termcolor", "tqdm", "yacs"),
    "setuptools<82",  # its model zoo imports pkg_resources
]
# Detectron2 imports its compiled module at start-up, but only a few of its layers call it.
WITHOUT_COMPILED_OPS = """\
def get_compiler_version(): return "none: installed without compiled ops"
def get_cuda_version(): return "none"
def has_cuda(): return False
def __getattr__(name):
    raise AttributeError(
        f"this Detectron2 has no compiled ops, such as {name}. Deformable convolutions, rotated "
        "boxes and COCOEvaluator(use_fast_impl=True) need one that is built for your PyTorch."
    )
"""


def pip_install(prefix: Path, *arguments: str | Path) -> None:
    subprocess.run([prefix / "bin/python", "-m", "pip", "install", "-q", *arguments], check=True)


async def install_python(prefix: Path) -> None:
    version = (Path(__file__).parents[1] / ".python-version").read_text().strip()
    specs = [f"python {version}.*", "python-gil", "pip"]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


def cuda_of_driver() -> str:
    """Its version, or "". A login node or a Docker build has none, and so may name one in
    CONDA_OVERRIDE_CUDA."""
    found = VirtualPackage.detect(VirtualPackageOverrides.from_env())
    packages = [package.into_generic() for package in found]
    return next((str(one.version) for one in packages if one.name.normalized == "__cuda"), "")


def torch_index(device: str, cpu_index: str = CPU_INDEX) -> list[str]:
    """pip's options for the build that suits the device."""
    cuda = cuda_of_driver()
    if sys.platform != "linux":
        return []
    if device == "cuda" or (device == "auto" and cuda):
        return ["--index-url", CUDA_12_INDEX] if cuda.split(".")[0] == "12" else []
    try:
        urlopen(f"{cpu_index}/torch/", timeout=20).close()
    except OSError:
        print(f"{cpu_index} is out of reach, so PyTorch comes from PyPI, with 5 GB of CUDA.")
        return []
    return ["--index-url", cpu_index]


async def install_detectron2(prefix: Path) -> None:
    """conda-forge's Python files, which suit any Python and PyTorch, as a package that pip owns."""
    machine = VirtualPackage.detect()
    records = await solve(["conda-forge"], ["detectron2 0.6.* cpu*"], virtual_packages=machine)
    [record] = (one for one in records if one.name.normalized == "detectron2")
    with tempfile.TemporaryDirectory() as folder:
        unpacked, project = Path(folder, "unpacked"), Path(folder, "project")
        await install([record], unpacked, show_progress=False)
        source = next(unpacked.glob("lib/python*/site-packages/detectron2"))
        compiled = shutil.ignore_patterns("_C.*", "__pycache__")
        shutil.copytree(source, project / "detectron2", ignore=compiled)
        shutil.copy(next(source.parent.glob("detectron2-*/**/LICENSE")), project)
        (project / "detectron2/_C.py").write_text(WITHOUT_COMPILED_OPS)
        (project / "pyproject.toml").write_text(
            f'[project]\nname = "detectron2"\nversion = "{record.version}"\n'
            f"dependencies = {json.dumps(DETECTRON2_NEEDS)}\n"
            '[tool.setuptools.package-data]\n"*" = ["*.yaml"]\n'
        )
        pip_install(prefix, project)


async def create(prefix: Path, device: str) -> None:
    print(f"Installing Python, PyTorch and Detectron2 into {prefix}", flush=True)
    await install_python(prefix)
    pip_install(prefix, *TORCH, *torch_index(device))
    await install_detectron2(prefix)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.prefix, arguments.device))
