"""The entry script of the Azure ML online endpoint."""

import sys
from pathlib import Path
from typing import Any

# The server puts its own folder, and every installed package, ahead of ours.
sys.path.insert(0, str(Path(__file__).parent))

from azureml_inference_server_http.api.aml_request import rawhttp

from vlscore.server.endpoint import Endpoint

endpoint = Endpoint()


def init() -> None:
    endpoint.start()


@rawhttp
def run(request: Any) -> Any:
    return endpoint.run(request)
