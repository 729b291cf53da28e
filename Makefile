PYTHON ?= python3
BIN := .venv/bin

.PHONY: audit test test-oldest lint study

audit: .venv/installed
	$(BIN)/dpaudit run audits/rnm-ftnl --out reports

study: .venv/installed
	$(BIN)/dpaudit study --out reports/study

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-oldest: .venv/installed-dev
	$(BIN)/pytest -m oldest tests/test_oldest_versions.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --config imports.toml

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
