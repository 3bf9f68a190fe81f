PYTHON ?= python3
# Which build of PyTorch to install: auto, cpu or cuda.
DEVICE ?= auto
# Scoring and exported models need no torch, so they are also tested on the newest Python.
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin
# Compiling some dependencies warns of their escape sequences, which nobody here can mend.
.venv/%: export PYTHONWARNINGS = ignore::SyntaxWarning

.PHONY: env test test-scoring demo lint

env: .venv/.installed

# One thread for each of pytest's workers: the tests' models are too small to gain from more.
test: env
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

test-scoring:
	$(NEWEST_PYTHON) -m venv .venv-scoring
	.venv-scoring/bin/pip install --quiet . pytest hypothesis pillow-heif
	.venv-scoring/bin/python -m pytest tests/metrics
	.venv-scoring/bin/pip install --quiet --no-compile ".[runtime]"
	.venv-scoring/bin/python -m pytest tests/runtime

demo: env
	$(BIN)/relation-det demo --output output/demo

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.detectron2: tools/make_env.py .python-version
	$(PYTHON) -m pip install --quiet --upgrade --target .bootstrap "py-rattler>=0.30"
	PYTHONPATH=.bootstrap $(PYTHON) tools/make_env.py "$(CURDIR)/.venv" --device $(DEVICE)
	rm -rf .bootstrap
	touch $@

.venv/.installed: .venv/.detectron2 setup.py
	$(BIN)/python -m pip install --quiet --editable ".[models,export,dev]"
	touch $@
