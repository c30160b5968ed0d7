"""The entry script of the Azure ML batch endpoint."""

import json
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

from vlscore.batch.runner import BatchRequest
from vlscore.client.local import Local
from vlscore.contract.settings import load_settings

request: BatchRequest
client: Local


def init() -> None:
    global request, client
    settings = load_settings()
    request = BatchRequest(HERE / settings.batch_request, settings)
    client = Local(settings).__enter__()  # for as long as the process lives


def run(mini_batch: list[str]) -> list[str]:
    """A line of JSON for each file. An error is a row too, or Azure would count a failure."""
    files = {str(path): Path(path) for path in mini_batch}
    rows = {row["file"]: row for row in request.rows(client, files.items())}
    return [json.dumps(rows[str(path)]) for path in mini_batch]
