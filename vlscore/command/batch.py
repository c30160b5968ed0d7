"""`vlscore batch`, and the run that `vlscore eval` starts with when it is given a folder."""

import sys
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from processing.errors import RequestError, StartupError, quoted

from ..batch.files import Found, files_under, survey
from ..batch.folder_run import TROUBLES, FolderRun, outdated_path
from ..batch.request import read_request
from ..batch.results import Row, read_results
from ..batch.resume import Resumed
from ..client.base import Client
from ..evaluation.columns import schema_for
from ..evaluation.file_names import match_files
from ..evaluation.truth import Truth
from ..review.corrections import corrections_path
from ..wire.scoring import ScoringRequest
from .progress import progress

_MOST_NAMED = 20  # files, in one message


def run(
    folder: Path, request_file: Path | None, out: Path, flags: dict[str, Any], client: Client
) -> None:
    request = read_request(request_file, client.settings, **flags)
    found = survey(files_in(folder, request_file, *_beside(out)), client.settings)
    counts = _answer(request, client, folder, found, found, out)
    others = [f"{counts[name]} with {name}" for name in TROUBLES if counts[name]]
    print(
        f"{out} has {counts['rows']} rows, of which {counts['errors']} are errors."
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
    schema = None if request_file or flags.get("preset") else schema_for(truth)
    request = read_request(request_file, client.settings, schema=schema, **flags)
    paths = files_in(folder, request_file, *(_beside(out) if out else ()))
    found = survey(paths, client.settings)
    if not (named := match_files(truth, found).values()):
        first = quoted(next(iter(truth)))
        raise StartupError(f"{folder} holds none of the truth's files, such as {first}.")
    with TemporaryDirectory() as scratch:
        out = out or Path(scratch, "results.jsonl")
        _answer(request, client, folder, found, named, out)
        return [row for row in read_results(out) if not row.gone], request.locale


def _beside(out: Path) -> list[Path]:
    """A results file and those that go with it, which may all lie in the folder."""
    return [out, outdated_path(out), corrections_path(out)]


def files_in(folder: Path, *own: Path | None) -> dict[str, Path]:
    """The folder's files by name, without the command's `own`."""
    files, linked = files_under(folder, filter(None, own))
    for name in linked:
        _warn(f"{name!r} is a link to a folder, and was passed over. Run it on its own.")
    return files


def _answer(
    request: ScoringRequest,
    client: Client,
    folder: Path,
    found: Found,
    wanted: Collection[str],
    out: Path,
) -> Counter[str]:
    with FolderRun(request, client, folder, found, out) as folder_run:
        for name in wanted:
            if isinstance(error := found[name], RequestError):
                _warn(f"{name!r}: {error.message}")
        _report_changes(folder_run.resumed, out)
        if waiting := folder_run.waiting(wanted):
            pages = sum(len(document.missing) for document in waiting)
            unit, total = ("Pages", pages) if pages else ("Files", len(wanted))
            with client, progress(unit, total - (pages or len(waiting)), total) as advance:
                for step in folder_run.run(waiting):
                    advance(step)
    return folder_run.counts


def _report_changes(resumed: Resumed, out: Path) -> None:
    if changed := [repr(row.file) for row in resumed.outdated]:
        _warn(f"Changed, so their old rows moved to {outdated_path(out)}: {_some(changed)}.")
    if renamed := [f"{old!r} to {new!r}" for old, new in resumed.renamed.items()]:
        print(f"Renamed, and not read again: {_some(renamed)}.", file=sys.stderr)
    if gone := [repr(row.file) for row in resumed.rows.values() if row.gone]:
        _warn(f"No longer in the folder, though their rows are kept: {_some(gone)}.")


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
