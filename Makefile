PYTHON ?= python3
BIN := .venv/bin
NODE := $(CURDIR)/.peers/tools/bin/node
PYTEST := $(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 8

.PHONY: install run test test-long test-peers lint lint-typescript benchmarks docs

# An editable install copies the scenarios and notebooks, so a change to one needs a new install.
COPIED := pyproject.toml $(wildcard scenarios/* scenarios/*/* notebooks/*)

# pip compiles on one core, and that is half of its time.
define install-editable
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '$1'
	$(BIN)/python -m compileall -qq -j 0 .venv/lib wavetank impl model
endef

install: .venv/installed

.venv/installed: $(COPIED)
	$(call install-editable,.[dev])
	touch $@ .venv/runnable

.venv/runnable: $(COPIED)
	$(call install-editable,.)
	touch $@

# One scenario of each protocol. `wavetank run` alone runs them all.
run: .venv/runnable
	$(BIN)/wavetank run findings/01-torn-read
	$(BIN)/wavetank run offload/crashes restate/crashes streams/producers sessions/pipe

test: install
	$(PYTEST) -m 'not long and not peers'

# Every stock scenario and every mutant, and the tests that start many processes.
test-long: install
	$(PYTEST) -m 'long and not peers'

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
	$(BIN)/python -m benchmarks.kernel
	$(BIN)/python -m benchmarks.release
	$(BIN)/python -m benchmarks.release --gate
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.first_failure
	$(BIN)/python -m benchmarks.streams
	$(BIN)/python -m benchmarks.stream_limits
	$(BIN)/python -m benchmarks.stream_check
	$(BIN)/python -m benchmarks.strategies
	$(BIN)/python -m benchmarks.report
	PATH=$(dir $(NODE)):$$PATH $(BIN)/python -m benchmarks.typescript

docs: install
	$(BIN)/python -m docs.tables
