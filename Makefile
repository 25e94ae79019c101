# Every target sets up what it needs, in .venv. PYTHON must be 3.11 or newer.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Tests and benchmarks call `streamnb` as a user does.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help demo test lint soak bounds bench broker

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-8s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/.base ## Classify a drifting stream, live
	@$(BIN)/streamnb demo

test: $(VENV)/.dev ## Run the tests; ARGS goes to pytest
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --timeout 400 $(ARGS)

lint: $(VENV)/.dev ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/.dev $(VENV)/.soak bounds ## Run the long fault, fuzz and endurance tests
	$(BIN)/pytest -m soak $(ARGS)

# An index out of range corrupts memory in silence unless the kernels are compiled to check.
bounds: ## Run the kernels' tests again, with every index checked
	NUMBA_BOUNDSCHECK=1 $(MAKE) test ARGS="tests/core tests/models tests/engine tests/formats"

bench: $(VENV)/.dev $(VENV)/.bench ## Print the benchmark tables; ARGS goes to the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

broker: ## Run Apache Kafka on 127.0.0.1:9092 until Ctrl-C
	@$(PYTHON) tools/broker.py $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("streamnb needs Python 3.11 or newer: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --editable

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.dev $(VENV)/.soak $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/.base
