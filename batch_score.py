"""The entry script of the Azure ML batch endpoint."""

import json
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

from vlscore.batch.runner import BatchRequest
from vlscore.service.service import Service
from vlscore.service.settings import load_settings
from vlscore.service.watchdog import watch

request: BatchRequest
service: Service


def init() -> None:
    global request, service
    settings = load_settings()
    request = BatchRequest(HERE / settings.batch_request, settings)
    service = Service(settings)
    watch(service, exit_process=False)


def run(mini_batch: list[str]) -> list[str]:
    """A line of JSON for each file. An error is a row too, or Azure would count a failure."""
    files = {str(path): Path(path) for path in mini_batch}
    rows = {row["file"]: row for row in request.rows(service, files.items())}
    return [json.dumps(rows[str(path)]) for path in mini_batch]
