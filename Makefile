PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# Peers for tests and benchmarks. Their requirements would pull in torchvision, which they do not use here.
PEERS := curvlinops-for-pytorch==3.0.1 nngeometry==0.4 einconv einops linear_operator opt-einsum

.PHONY: demo test test-slow test-installed lint bench

demo: .venv/.demo
	$(BIN)/fisherlab demo

test: .venv/.dev
	$(PYTEST)

test-slow: .venv/.dev
	$(PYTEST) -m slow

test-installed:
	PYTHON=$(PYTHON) bash tests/installed.sh

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: .venv/.bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Each stamp installs the extra of its name.
.venv/.demo .venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	$(if $(filter demo,$*),,$(BIN)/python -m pip install --quiet --no-deps $(PEERS))
	touch $@
