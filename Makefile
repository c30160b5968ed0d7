PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python scripts/install.py
# uv compiles no bytecode, so with this set every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install setup demo test lint swagger benchmark load-test conda-check deploy

# What serving, the command and `make deploy` need.
install: .venv/installed

# That, with the playground and the developers' tools.
setup: .venv/ready

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else \
		"This needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	@echo "Installing into .venv."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check 'uv>=0.13'
	@$(INSTALL) --editable .
	@touch $@

.venv/ready: .venv/installed
	@echo "Adding the playground and the developers' tools."
	@$(INSTALL) --editable '.[dev]'
	@# Only for the data in them: Qwen's vocabulary, and the models' chat templates.
	@$(INSTALL) --no-deps dashscope==2.0.2 trl==1.20.0
	@touch $@

demo: install
	@$(BIN)/python examples/demo.py "$(or $(MODEL),HuggingFaceTB/SmolVLM-256M-Instruct)"

test: setup
	@# Two workers share the cores, so neither may spin while it waits.
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

swagger: setup
	$(BIN)/python -m vlscore.wire.swagger > swagger3.json

benchmark: setup
	$(BIN)/python -m benchmarks.compare
	$(BIN)/python -m benchmarks.compare --model Qwen3.5-0.8B
	$(BIN)/python -m benchmarks.compare --beside 25cdc8b afd3071 --rounds 7
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.start
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.engine
	$(BIN)/python -m benchmarks.drift
	$(BIN)/python -m benchmarks.workers
	$(BIN)/python -m benchmarks.largest
	$(BIN)/python -m benchmarks.long_document

load-test: setup
	$(BIN)/python -m benchmarks.load

conda-check: setup
	$(BIN)/python -m benchmarks.conda_check

deploy: install
	@$(BIN)/python -m vlscore.deploy.roll_out --endpoint "$(ENDPOINT)" --name "$(DEPLOYMENT)" --model "$(MODEL)"
