from pathlib import Path

from setuptools import find_packages, setup

# To predict, with whatever runs the model.
PREDICTING = [
    "av>=14.1",
    "filelock",
    "jinja2",
    "matplotlib",
    "networkx",
    "opencv-python-headless>=5",
    "pillow>=11.3",  # reads AVIF
    "pillow-heif",
    "pyyaml",
    "scipy",
    "snowballstemmer",
    "tqdm",
]
RUNTIME = [
    *PREDICTING,
    "onnxruntime>=1.22; python_version < '3.15'",
    "openvino>=2026; python_version >= '3.15'",  # for which ONNX Runtime has no build
    "tokenizers",
]

setup(
    name="relation_det",
    version="0.1.0",
    description="Visual relationship detection in photos and video: PST and DDS on Detectron2",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.12",
    packages=[*find_packages(include=["relation_det*"]), "relation_det.configs"],
    package_dir={"relation_det.configs": "configs"},
    package_data={
        "": ["py.typed", "*.json", "*.safetensors", "templates/*"],
        "relation_det.configs": ["*.yaml", "*/*.yaml", "*/*/*.yaml"],
    },
    # Enough for scoring. Detectron2 is not on PyPI, so it and PyTorch cannot be listed.
    install_requires=["msgspec>=0.19", "numpy>=1.26", "pycocotools>=2.0.8", "tabulate"],
    extras_require={
        "runtime": RUNTIME,
        "models": [
            *PREDICTING,
            "h5py",
            "huggingface_hub",
            "safetensors",
            "timm",
            "transformers>=5",
        ],
        "export": [*RUNTIME, "onnx", "onnx-ir", "onnxscript>=0.6"],
        "dev": [
            "hypothesis",
            "import-linter>=2.18",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scikit-learn",
            "selenium",
        ],
    },
    entry_points={"console_scripts": ["relation-det=relation_det.cli.main:main"]},
)
