PYTHON ?= python3
BIN := .venv/bin
PACKAGES := base tables models solvers instances studies fieldwork plots cli

.PHONY: demo test lint docs

demo: .venv/installed
	$(BIN)/forestall check dropout
	$(BIN)/forestall check outreach
	$(BIN)/forestall check dropout-trial

test: .venv/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto

lint: .venv/installed build/types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix -p forestall.,$(PACKAGES))

docs: .venv/installed
	$(BIN)/pip install --quiet --editable ".[docs]"
	$(BIN)/python docs/site/build.py
	@echo "To read and search it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site"

# mypy finds the package `forestall` through a link to this folder.
build/types:
	mkdir -p $@ && ln -sfn ../.. $@/forestall

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
