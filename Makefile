PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt

.PHONY: demo test test-long test-slow test-docs docs lint

demo: .venv/.run
	$(BIN)/python -m framework.run --actor policy --sampling replay

test: .venv/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

test-long: .venv/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m 'long and not slow'

test-slow: .venv/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m slow

test-docs: .venv/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m docs tests/test_docs.py tests/test_site.py

docs: .venv/.dev
	$(BIN)/mkdocs build

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test]'
	touch $@ .venv/.run

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/.test .venv/.run
