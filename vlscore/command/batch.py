"""`vlscore batch`."""

from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..batch.results import Results
from ..batch.runner import BatchRequest, files_under
from ..service.model_files import find_model
from ..service.settings import Settings
from ..service.watchdog import running


def run(folder: Path, request_file: Path | None, out: Path, settings: Settings) -> None:
    request = BatchRequest(request_file, settings)
    files = files_under(folder, filter(None, (out, request_file)))
    with Results(out, request.identity(find_model(settings).fingerprint())) as results:
        if waiting := [(name, path) for name, path in files.items() if name not in results.done]:
            console = Console(stderr=True)
            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            with (
                running(settings) as service,
                Progress(*columns, console=console, disable=not console.is_terminal) as bar,
            ):
                task = bar.add_task(
                    "Reading", total=len(files), completed=len(files) - len(waiting)
                )
                for row in request.rows(service, waiting):
                    results.add(row)
                    bar.advance(task)
                    if not console.is_terminal:
                        console.out(f"{bar.tasks[0].completed:.0f}/{len(files)}")
        print(f"{out} has {len(results.done)} rows, of which {results.errors} are errors.")
