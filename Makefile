PYTHON ?= python3
BIN := .venv/bin
NODE := $(CURDIR)/.peers/tools/bin/node

.PHONY: install run test test-peers lint lint-typescript benchmarks docs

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

# The tests of real servers run one at a time, since they wait in real time.
test-peers: install
	tests/peers/run $(BIN)/python tests/node --numprocesses auto --maxprocesses 8
	tests/peers/run $(BIN)/python --ignore tests/node

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-typescript:
	tests/peers/install
	$(NODE) node_modules/@biomejs/biome/bin/biome check --error-on-warnings \
		--config-path tests/peers/biome-settings.json wavetank examples tests
	$(NODE) node_modules/typescript/bin/tsc --project wavetank/systems/node/js

benchmarks: test-peers
	$(BIN)/python -m benchmarks.offload
	$(BIN)/python -m benchmarks.release
	$(BIN)/python -m benchmarks.streams
	$(BIN)/python -m benchmarks.stream_limits
	$(BIN)/python -m benchmarks.stream_check
	$(BIN)/python -m benchmarks.strategies
	$(BIN)/python -m benchmarks.report
	PATH=$(dir $(NODE)):$$PATH $(BIN)/python -m benchmarks.typescript

docs: install
	$(BIN)/python -m docs.tables
