PYTHON ?= python3
BIN := .venv/bin
PACKAGES := models solvers instances studies fieldwork plots cli

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/forestall check dropout
	$(BIN)/forestall check outreach

test: .venv/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto

# mypy finds the package `forestall` through a link to this folder.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types && ln -sfn ../.. build/types/forestall
	$(BIN)/mypy $(addprefix -p forestall.,$(PACKAGES))

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
