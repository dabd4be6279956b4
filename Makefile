PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
CLIENTS ?= $(CURDIR)/data/agents

.PHONY: install demo example test test-daemon test-agents light-hook lint calibrate bench reference

install: .venv/installed

demo: .venv/installed
	$(BIN)/lesson-pipeline demo --out data/demo

# The model has an environment of its own, since it needs PyTorch and the project does not.
example: .venv/installed data/example/venv/installed
	data/example/venv/bin/python examples/local-model/run.py $(BIN)/lesson-pipeline data/example

# Many tests start a process, which would compile the source anew wherever bytecode is not cached.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q lesson_pipeline
	$(BIN)/pytest --numprocesses 3 --dist worksteal

test-daemon: .venv/installed-dev
	$(BIN)/pytest -m daemon lesson_pipeline_tests/weekly/orchestration

# The clients run in a network namespace of their own, which has only loopback.
test-agents: .venv/installed-dev $(CLIENTS)/installed light-hook
	unshare --map-root-user --net env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin CLIENTS='$(CLIENTS)' \
		sh -c 'ip link set lo up && exec "$$@"' sh $(BIN)/pytest --numprocesses 3 --dist worksteal agent_tests $(ARGS)

# The light install of today's source, as a teammate would have it.
light-hook: | $(BIN)/pip
	$(BIN)/python -m venv --clear --without-pip data/light-hook
	$(BIN)/python -m pip --python data/light-hook install --quiet --disable-pip-version-check --constraint constraints.txt ./hook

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

$(CLIENTS)/installed: agent_tests/package.json agent_tests/requirements.txt
	mkdir -p $(CLIENTS)/claude
	cp agent_tests/package.json $(CLIENTS)/claude
	npm install --prefix $(CLIENTS)/claude --no-audit --no-fund --no-package-lock
	$(PYTHON) -m venv $(CLIENTS)/gptme
	$(CLIENTS)/gptme/bin/pip install --quiet --disable-pip-version-check --requirement agent_tests/requirements.txt
	@touch $@

data/example/venv/installed: examples/local-model/requirements.txt
	$(PYTHON) -m venv data/example/venv
	data/example/venv/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
