PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

DATA ?= ../shared/data
WARCS ?= $(DATA)/mirror/crawl-data/CC-MAIN-2090-01

.PHONY: demo test lint bench bench-extraction

demo: .venv/ready
	$(BIN)/elmod run --recipe demo

# The models are fetched first, since the tests themselves stay on loopback. Two run at a time, so each gets one thread.
test: .venv/dev
	$(BIN)/python tests/fetch_models.py
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: .venv/dev .peers/datatrove .peers/dolma
	$(BIN)/python -m benchmarks.side_by_side "$(WARCS)" --datatrove .peers/datatrove/bin/python --dolma .peers/dolma/bin/python
	POLARS_MAX_THREADS=1 RAYON_NUM_THREADS=1 $(BIN)/python -m benchmarks.stages "$(WARCS)"

bench-extraction: .venv/dev .peers/trafilatura
	$(BIN)/python -m benchmarks.extraction "$(DATA)" --trafilatura .peers/trafilatura/bin/python

.peers/trafilatura:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet trafilatura==2.4.0 lxml_html_clean || { rm -r $@; false; }

.peers/datatrove:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet 'datatrove[io,processing]==0.10.1' lxml_html_clean resiliparse spacy || { rm -r $@; false; }

# It has no wheels for some systems, and the benchmark goes on without it.
.peers/dolma:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet dolma==1.2.1 || rm $@/bin/python

.venv/ready: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
