PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: install demo test lint calibrate bench reference

install: .venv/installed

demo: .venv/installed
	$(BIN)/lesson-pipeline demo --out data/demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

calibrate: .venv/installed-dev
	$(BIN)/python -m benchmarks.calibration $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

reference: .venv/installed-dev
	$(BIN)/python -m lesson_pipeline_tests.reference

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
