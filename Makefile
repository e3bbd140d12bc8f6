PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BUILT_FROM := pyproject.toml constraints.txt $(wildcard src/gridshard/native/*.[ch])

.PHONY: run setup anemoi test floors lint format docs bench

# Build config.yaml. Preparing data needs neither TensorFlow nor torch, so this installs neither.
run: .venv/installed
	$(BIN)/gridshard run config.yaml

setup: .venv/installed-all

# anemoi-datasets needs Zarr 2, so it gets an environment of its own. Without it, its tests are skipped.
anemoi: | $(BIN)/python
	$(BIN)/python benchmarks/peers.py anemoi

# The tests start hundreds of processes, which would each compile the library where bytecode is not written.
# There are more workers than two cores, since the Slurm tests mostly wait.
test: setup
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest --numprocesses 3 --dist loadgroup

# Makes a temporary environment of its own, with the lowest versions that pyproject.toml allows.
floors: | $(BIN)/python
	$(BIN)/python tests/floors.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt Snakefile workflow

# Writes the generated pages, and builds the site into site/. A broken link is an error.
docs: .venv/installed-docs
	$(BIN)/python docs/tools/generate.py
	$(BIN)/mkdocs build

# ORIGINALS=folder adds the comparisons with the original scripts.
bench: setup
	$(BIN)/python benchmarks/run.py $(if $(ORIGINALS),--originals "$(ORIGINALS)")

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "gridshard needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILT_FROM) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-docs: $(BUILT_FROM) | $(BIN)/python
	$(INSTALL) --editable ".[docs]"
	touch $@ .venv/installed

.venv/installed-all: $(BUILT_FROM) | $(BIN)/python
	$(INSTALL) --editable ".[grib,zarr,cloud,tables,jax,tensorflow,torch,test,lint,docs]"
	touch $@ .venv/installed .venv/installed-docs
