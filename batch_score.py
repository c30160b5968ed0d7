"""The entry script of the Azure ML batch endpoint."""

import json
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

from vlscore.batch.mini_batch import answer_files
from vlscore.batch.request import read_request
from vlscore.client.local import Local
from vlscore.contract.settings import load_settings
from vlscore.wire.scoring import ScoringRequest

request: ScoringRequest
client: Local


def init() -> None:
    global request, client
    settings = load_settings()
    request = read_request(HERE / settings.batch_request, settings)
    client = Local(settings).__enter__()  # for as long as the process lives


def run(mini_batch: list[str]) -> list[str]:
    """A line of JSON for each file. An error is a row too, or Azure would count a failure."""
    rows = answer_files(request, client, [str(path) for path in mini_batch])
    return [json.dumps(row.as_json()) for row in rows]
