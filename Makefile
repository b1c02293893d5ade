PYTHON ?= python3
PROFILE ?=
DATA ?=
BIN := .venv/bin

# Passed through the environment, so that a directory may have any name.
export PROFILE DATA
DATA_OPTION = $${DATA:+--data "$$DATA"}

# Each target installs only what it needs. .venv/ready-NAME marks the extras of EXTRAS_NAME as installed.
EXTRAS_base :=
EXTRAS_photos := [judge]
EXTRAS_site := [site]
EXTRAS_all := [judge,site,cluster,dev]
RUN_EXTRAS := $(if $(value DATA)$(filter-out demo,$(PROFILE)),photos,base)

.PHONY: run test lint pytest lab site bench notebooks figures replication lock

run: .venv/ready-$(RUN_EXTRAS)
	$(BIN)/refgame run $${PROFILE:+--profile "$$PROFILE"} $(DATA_OPTION) $(ARGS)

test: .venv/ready-all
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/ready-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pytest: .venv/ready-all
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lab: .venv/ready-base
	$(BIN)/jupyter lab notebooks

site: .venv/ready-site
	rm -rf _site
	$(BIN)/python -m scripts.build_site _site

bench: .venv/ready-all
	$(BIN)/python -m benchmarks $(DATA_OPTION) $(ARGS)

# The committed notebooks and the site's games, from a fresh demo run.
notebooks: .venv/ready-base
	rm -rf runs/notebooks
	$(BIN)/refgame run --out runs/notebooks
	$(BIN)/python -m scripts.publish runs/notebooks

# The pooled figures and the scorecard, from the committed table. It needs no data and no models.
figures: .venv/ready-base
	$(BIN)/refgame redraw figures/replication.parquet

# The published replication. Its number of seeds was fixed before it was run.
replication: .venv/ready-photos
	$(BIN)/refgame replicate --seed-count 10 --profile coco-small $(DATA_OPTION)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit("refgame needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/ready-%: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --constraint requirements.lock --editable ".$(EXTRAS_$*)"
	touch $@
