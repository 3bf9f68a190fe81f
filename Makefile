PYTHON ?= python3
# Which build of PyTorch and Detectron2 to install: auto, cpu or cuda.
DEVICE ?= auto
BIN := .venv/bin

.PHONY: env test demo lint

env: .venv/.installed

test: env
	$(BIN)/python -m pytest

demo: env
	$(BIN)/relation-det demo --output output/demo

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.detectron2: tools/make_env.py
	$(PYTHON) -m pip install --quiet --upgrade --target .bootstrap "py-rattler>=0.22,<0.31"
	PYTHONPATH=.bootstrap $(PYTHON) tools/make_env.py "$(CURDIR)/.venv" --device $(DEVICE)
	rm -rf .bootstrap
	touch $@

.venv/.installed: .venv/.detectron2 setup.py
	$(BIN)/python -m pip install --quiet --editable ".[models,export,dev]"
	@# conda-forge ships no bytecode, and compiling it at every start costs seconds.
	-$(BIN)/python -m compileall -qq -j0 -x '/tests?/|transformers/models' .venv/lib
	touch $@
