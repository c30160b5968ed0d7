"""`vlscore batch`, and the run that `vlscore eval` starts with when it is given a folder."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from processing.errors import StartupError, quoted

from ..batch.results import TROUBLES, Results, Row, read_results
from ..batch.runner import BatchRequest, files_under
from ..client.base import Client
from ..evaluation.columns import schema_for
from ..evaluation.truth import Truth, match_files
from .progress import progress


def run(
    folder: Path, request_file: Path | None, out: Path, flags: dict[str, Any], client: Client
) -> None:
    request = BatchRequest(request_file, client.settings, **flags)
    results = _answer(request, files_in(folder, out, request_file), out, client)
    counts = results.troubles
    others = [f"{counts[name]} with {words}" for name, words in TROUBLES.items() if counts[name]]
    print(
        f"{out} has {len(results.done)} rows, of which {counts['error']} are errors."
        + (f" Of the rest: {', '.join(others)}." if others else "")
    )


def run_for_truth(
    folder: Path,
    truth: Truth,
    request_file: Path | None,
    out: Path | None,
    flags: dict[str, Any],
    client: Client,
) -> tuple[list[Row], str | None]:
    """The results for the files that the truth names, and the locale that they were asked with."""
    schema = None if request_file or flags["preset"] else schema_for(truth)
    request = BatchRequest(request_file, client.settings, schema=schema, **flags)
    files = files_in(folder, out, request_file)
    if not (named := match_files(truth, files).values()):
        first = quoted(next(iter(truth)))
        raise StartupError(f"{folder} holds none of the truth's files, such as {first}.")
    with TemporaryDirectory() as scratch:
        out = out or Path(scratch, "results.jsonl")
        _answer(request, {name: files[name] for name in named}, out, client)
        return read_results(out), request.fields.locale


def files_in(folder: Path, *own: Path | None) -> dict[str, Path]:
    files, linked = files_under(folder, filter(None, own))
    for name in linked:
        print(
            f"warning: {name!r} is a link to a folder, and was passed over. Run it on its own.",
            file=sys.stderr,
        )
    return files


def _answer(request: BatchRequest, files: dict[str, Path], out: Path, client: Client) -> Results:
    with Results(out, request.identity(client.origin()), one_model=bool(client.url)) as results:
        if waiting := [(name, path) for name, path in files.items() if name not in results.done]:
            with client, progress("Files", len(files) - len(waiting), len(files)) as advance:
                for row in request.rows(client, waiting):
                    results.add(row)
                    advance("")
    return results
