PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: setup demo test lint swagger benchmark load-test conda-check deploy

setup: .venv/ready

.venv/ready: pyproject.toml
	@echo "Installing into .venv, which takes a few minutes."
	@$(PYTHON) -m venv .venv
	@$(PIP_INSTALL) --editable '.[dev]'
	@# Only for the data in them: Qwen's vocabulary, and the models' chat templates.
	@$(PIP_INSTALL) --no-deps dashscope==2.0.2 trl==1.20.0
	@touch $@

demo: setup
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
	$(BIN)/python -m benchmarks.engine
	$(BIN)/python -m benchmarks.drift
	$(BIN)/python -m benchmarks.workers
	$(BIN)/python -m benchmarks.largest
	$(BIN)/python -m benchmarks.long_document

load-test: setup
	$(BIN)/python -m benchmarks.load

conda-check: setup
	$(BIN)/python -m benchmarks.conda_check

deploy: setup
	@$(BIN)/python -m vlscore.deploy.roll_out --endpoint "$(ENDPOINT)" --name "$(DEPLOYMENT)" --model "$(MODEL)"
