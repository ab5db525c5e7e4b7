PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test test-peers lint benchmarks docs

install: .venv/installed

# An editable install copies the scenarios and notebooks, so a change to one needs a new install.
.venv/installed: pyproject.toml $(wildcard scenarios/* scenarios/*/* notebooks/*)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

run: install
	$(BIN)/wavetank run findings/01-torn-read
	$(BIN)/wavetank run

test: install
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 8

test-peers: install
	tests/peers/run $(BIN)/python

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: test-peers
	$(BIN)/python -m benchmarks.offload
	$(BIN)/python -m benchmarks.release
	$(BIN)/python -m benchmarks.streams
	$(BIN)/python -m benchmarks.strategies

docs: install
	$(BIN)/python -m docs.tables
