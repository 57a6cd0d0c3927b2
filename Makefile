VERSION := $(shell cat .python-version)
CANDIDATES = python$(VERSION) python3 "$$(uv python find $(VERSION))" "$$(pyenv prefix $(VERSION))/bin/python"
PYTHON ?= $(or \
	$(shell exec 2>/dev/null; for python in $(CANDIDATES); do \
		"$$python" -V | grep -qF 'Python $(VERSION).' && echo "$$python" && break; done), \
	$(error Install Python $(VERSION), the newest that Ray runs on, as with `uv python install $(VERSION)`))
BIN := .venv/bin

.PHONY: help install demo test test-fast test-long test-install test-gpu lint format bench lock

help:
	@grep -hE '^[a-z-]+:.*##' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

install: .venv/dev ## Create .venv, with the tools for development

# This also replaces an environment of another Python.
$(BIN)/pip$(VERSION):
	"$(PYTHON)" -m venv --clear .venv

# pip would compile on one core. The demo can do without gensim, on a machine with no compiler.
.venv/demo .venv/dev .venv/long .venv/bench: requirements.lock pyproject.toml | $(BIN)/pip$(VERSION)
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable '.[$(@F)]'
	-$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' senti_ray .venv/lib
	tools/install-gensim.sh $(BIN)/python || test $(@F) = demo
	touch $@

demo: .venv/demo ## Train on IMDB reviews, evaluate and bulk-score
	$(BIN)/python examples/demo.py

test: lint ## Lint, then run every test but the longest
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-fast: install ## Run the tests that start no Ray
	$(BIN)/pytest -m 'not slow and not long and not install'

test-long: .venv/long ## Run the rest: killed jobs, lost nodes, separate hosts and Spark
	$(BIN)/pytest -m long --numprocesses 2 --dist loadgroup

test-install: install ## Try a wheel, a git URL and a job's runtime environment, each installed afresh
	$(BIN)/pytest -m install

lint: install ## Check style, types and the order of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: install ## Fix what can be fixed of style
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

MODEL ?= runs/demo
REVIEWS ?= data/imdb-train.parquet
bench: .venv/bench ## Time the engine and bulk scoring beside their peers (MODEL=, REVIEWS=)
	$(BIN)/python -m benchmarks one-core $(MODEL) $(REVIEWS)
	$(BIN)/python -m benchmarks bulk $(MODEL) $(REVIEWS) --peer onnx

test-gpu: install ## Run the tests and benchmarks that need a GPU (REVIEWS=)
	$(BIN)/pytest -m gpu --numprocesses 8
	$(BIN)/python -m benchmarks gpu $(REVIEWS)

lock: ## Pin the newest releases that pyproject.toml allows
	"$(PYTHON)" -m venv --clear build/lock
	build/lock/bin/pip install --quiet '.[demo,long,bench]'
	build/lock/bin/pip freeze | grep -viE '^(senti.ray|nvidia-|cuda-|triton)' | sed 's/+cpu//' > requirements.lock
