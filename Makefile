PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo docker stack test lint bench constraints

install: .venv/installed

demo: install
	$(BIN)/petri demo

docker:
	@$(PYTHON) -m infra.containers

# With exec, a SIGTERM that make passes on reaches the stack itself.
stack: .venv/installed-stack
	@exec $(BIN)/python -m infra.stack

test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadgroup $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed $(BENCH)

# Torch's own CUDA packages are left out: torch pins them, and they differ between systems.
constraints: .venv/installed-dev
	echo '# The versions that the tests ran with. `make constraints` writes this file.' > constraints.txt
	$(BIN)/python -m pip freeze --exclude-editable | grep -vE '^(nvidia-|cuda-|triton)' >> constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "petri needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. PyTorch is several GB, so the first time takes a while."
	$(PIP) --editable .
	@touch $@

.venv/installed-stack: .venv/installed
	$(PIP) --editable '.[stack]'
	@touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	@touch $@
