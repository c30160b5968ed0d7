"""The batch endpoint's share of a job. Azure lists the files, stores the rows and retries."""

from pathlib import Path

from processing.errors import RequestError

from ..client.base import Client
from ..client.viewer import Viewer
from ..contract.reply import Reply
from ..wire.scoring import ScoringRequest
from .driver import Document, Driver
from .files import File, read_upload
from .request import request_id
from .results import Row


def answer_files(request: ScoringRequest, client: Client, paths: list[str]) -> list[Row]:
    """A row for each path, in their order."""
    driver, identity = Driver(client, request), request_id(request, client.origin())
    documents, rows = {}, {}
    with Viewer(client.settings) as viewer:
        for path in paths:
            try:
                file = File.holding(read_upload(Path(path), client.settings).data, Path(path))
            except RequestError as error:
                rows[path] = Row(path, Reply.of_error(error), identity)
                continue
            documents[path] = Document.of_file(file, client.settings)
            driver.prepare(documents[path], viewer)
    for _ in driver.run(documents.values()):
        pass
    for path, document in documents.items():
        rows[path] = Row(path, driver.collect(document), identity, document.sha256)
    return [rows[path] for path in paths]
