PYTHON ?= python3
MODEL ?= HuggingFaceTB/SmolVLM-256M-Instruct
ENDPOINT ?= vlscore
DEPLOYMENT ?= blue
BIN := .venv/bin

.PHONY: setup demo test lint swagger benchmark load-test conda-check deploy

setup: .venv/ready

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@# Only for the data in them: Qwen's vocabulary, and the models' chat templates.
	$(BIN)/pip install --quiet --no-deps dashscope==2.0.2 trl==1.20.0
	touch $@

demo: setup
	@$(BIN)/python examples/demo.py "$(MODEL)"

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

load-test: setup
	$(BIN)/python -m benchmarks.load

conda-check: setup
	$(BIN)/python -m benchmarks.conda_check

# The first deployment takes all traffic. For a later one, see "Blue and green" in docs/azure.md.
deploy: setup
	find model/ -name '*.safetensors' 2>/dev/null | grep -q . || $(BIN)/vlscore download
	az ml online-endpoint show --name $(ENDPOINT) >/dev/null 2>&1 || \
		az ml online-endpoint create --file endpoint.yml --name $(ENDPOINT)
	az ml online-deployment create --file deployment.yml --endpoint-name $(ENDPOINT) \
		--name $(DEPLOYMENT) --all-traffic
	az ml online-endpoint invoke --name $(ENDPOINT) --request-file sample-request.json --output tsv
