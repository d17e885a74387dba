PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
FRAMEWORKS := .venv-frameworks
CLIENTS := tests/server/typescript

.PHONY: demo test test-frameworks lint

demo: $(VENV)/.base
	$(BIN)/python examples/quickstart.py
	$(BIN)/flymem bench sample -k 10

test: $(VENV)/.dev $(CLIENTS)/node_modules
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The frameworks pin many packages, so they get an environment of their own.
test-frameworks: $(FRAMEWORKS)/.installed
	OMP_NUM_THREADS=1 $(FRAMEWORKS)/bin/pytest --confcutdir tests/frameworks tests/frameworks

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(FRAMEWORKS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/python -m pip install --quiet --editable ".[frameworks]"
	touch $@

# Without npm, the tests of the TypeScript clients skip.
$(CLIENTS)/node_modules: $(CLIENTS)/package.json
	if command -v npm >/dev/null; then cd $(CLIENTS) && npm install --silent --no-package-lock --ignore-scripts && touch node_modules; fi
