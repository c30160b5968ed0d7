import json
import os

import pytest

from vlscore.contract.settings import Settings
from vlscore.server.endpoint import Endpoint
from vlscore.service.service import Service

from .support import checkpoints
from .support.server import Server

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

for name in [name for name in os.environ if name.startswith(("VLSCORE_", "AZUREML_MODEL_DIR"))]:
    if name != "VLSCORE_VECTOR_LANES":
        del os.environ[name]
os.environ["VLSCORE_OCR_MODEL"] = "none"  # the tests of OCR name its weights themselves
os.environ["VLSCORE_WEIGHTS_CACHE_MB"] = "0"  # its tests give it a folder of their own


class Scorer:
    """A service in this process, called as `score.run` is from Python."""

    def __init__(self, model, **settings):
        self.endpoint = Endpoint()
        self.service = self.endpoint.service = Service(Settings(model=str(model), **settings))
        self.engine = self.service.engine

    def __call__(self, **fields):
        return json.loads(self.endpoint.run(json.dumps(fields)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.service.close()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A family's folder, with transformers' own model and processor for it."""
    made = {}

    def get(family="qwen3-vl"):
        if family not in made:
            folder = tmp_path_factory.mktemp("models") / family
            made[family] = folder, *checkpoints.make(family, folder)
        return made[family]

    return get


@pytest.fixture(scope="session")
def scorers(tiny):
    """Shared services, by family and settings. A test that changes one makes its own."""
    made = {}

    def get(family="qwen3-vl", **settings):
        key = family, *sorted(settings.items())
        if key not in made:
            made[key] = Scorer(tiny(family)[0], **settings)
        return made[key]

    yield get
    for scorer in made.values():
        scorer.service.close()


@pytest.fixture(scope="session")
def score(scorers):
    return scorers()


@pytest.fixture(scope="session")
def server(tiny, tmp_path_factory):
    """The real inference server, with the tiny Qwen3-VL."""
    with Server(tmp_path_factory.mktemp("server"), VLSCORE_MODEL=str(tiny()[0])) as running:
        yield running


@pytest.fixture(scope="session")
def trained_server(tmp_path_factory):
    """The real inference server, with SmolVLM's real weights."""
    with Server(tmp_path_factory.mktemp("server"), VLSCORE_MODEL=SMOLVLM) as running:
        yield running
