# Every target sets up what it needs in $(VENV), from the pinned versions.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)-oldest

.PHONY: help demo oldest test lint format bench extension wheel

help:
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile

demo: $(VENV)/.runtime ## set the phantom beating, in out/demo
	$(BIN)/phaseflow demo -o out/demo --overwrite

oldest: $(OLDEST)/.runtime ## run each job's demo on the oldest supported versions, in out/oldest
	rm -rf out/oldest
	set -e; for job in synthesize complete measure; do \
		$(OLDEST)/bin/python -m PhaseFlowCore demo $$job -o out/oldest/$$job --export seq.nrrd,dicom --device cpu; \
	done

test: $(VENV)/.dev ## run the tests, a file to a core; PYTEST_FLAGS go to pytest
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

lint: $(VENV)/.dev ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev ## sort imports and format the code
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

bench: $(VENV)/.runtime ## check the speed targets, beside release 0.2; BENCH_FLAGS go to the benchmark
	$(BIN)/python Testing/benchmarks/benchmark.py $(BENCH_FLAGS)

extension: ## build the Slicer extension's archives, in dist
	$(PYTHON) PhaseFlowSlicer/Packaging/BuildArchives.py dist

wheel: $(VENV)/.runtime ## build the wheel, in dist
	rm -rf build/lib
	$(BIN)/python -m pip wheel --no-deps --no-build-isolation --wheel-dir dist .

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "PhaseFlow needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.runtime
	$(BIN)/python -m pip install --requirement requirements-dev.txt
	touch $@

$(OLDEST)/.runtime: requirements-oldest.txt .ci/omit-cuda
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --no-deps --no-compile --requirement requirements-oldest.txt
	.ci/omit-cuda $(OLDEST)
	touch $@
