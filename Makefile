PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds lint benchmark

demo: .venv/has-sklearn
	$(BIN)/python losses/asymmetric_cost.py

test: .venv/has-test
	$(BIN)/python -m pytest -q -n 2

test-bounds: .venv/has-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q -n 2

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/has-benchmarks
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp per extra of pyproject.toml.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
