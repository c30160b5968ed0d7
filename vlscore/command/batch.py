"""`vlscore batch`, and the run that `vlscore eval` starts with when it is given a folder."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from processing.errors import StartupError, quoted

from ..batch.columns import schema_for
from ..batch.results import Results, Row, read_results
from ..batch.runner import BatchRequest, files_under
from ..batch.truth import Truth, match_files
from ..service.model_files import find_model
from ..service.settings import Settings
from ..service.watchdog import running


def run(
    folder: Path, request_file: Path | None, out: Path, flags: dict[str, Any], settings: Settings
) -> None:
    request = BatchRequest(request_file, settings, **flags)
    results = _answer(request, _files(folder, out, request_file), out, settings)
    print(f"{out} has {len(results.done)} rows, of which {results.errors} are errors.")


def run_for_truth(
    folder: Path,
    truth: Truth,
    request_file: Path | None,
    out: Path | None,
    flags: dict[str, Any],
    settings: Settings,
) -> tuple[list[Row], str | None]:
    """The results for the files that the truth names, and the locale that they were asked with."""
    schema = None if request_file else schema_for(truth)
    request = BatchRequest(request_file, settings, schema=schema, **flags)
    files = _files(folder, out, request_file)
    if not (named := match_files(truth, files).values()):
        first = quoted(next(iter(truth)))
        raise StartupError(f"{folder} holds none of the truth's files, such as {first}.")
    with TemporaryDirectory() as scratch:
        out = out or Path(scratch, "results.jsonl")
        _answer(request, {name: files[name] for name in named}, out, settings)
        return read_results(out), request.fields.locale


def _files(folder: Path, *own: Path | None) -> dict[str, Path]:
    files, linked = files_under(folder, filter(None, own))
    for name in linked:
        print(
            f"warning: {name!r} is a link to a folder, and was passed over. Run it on its own.",
            file=sys.stderr,
        )
    return files


def _answer(
    request: BatchRequest, files: dict[str, Path], out: Path, settings: Settings
) -> Results:
    with Results(out, request.identity(find_model(settings).fingerprint())) as results:
        if waiting := [(name, path) for name, path in files.items() if name not in results.done]:
            console = Console(stderr=True)
            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            with (
                running(settings) as service,
                Progress(*columns, console=console, disable=not console.is_terminal) as bar,
            ):
                task = bar.add_task("Files", total=len(files), completed=len(files) - len(waiting))
                for row in request.rows(service, waiting):
                    results.add(row)
                    bar.advance(task)
                    if not console.is_terminal:
                        console.out(f"{bar.tasks[0].completed:.0f}/{len(files)}")
    return results
