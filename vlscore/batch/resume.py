"""Which stored rows still hold, for a folder that may have changed since the last run.

A row belongs to its file's content. It follows that content to a new name, and never stays with a
name whose content has changed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from .files import File, Found, Unreadable
from .results import Row


@dataclass
class Resumed:
    """The stored rows, sorted by what has become of their files."""

    rows: dict[str, Row] = field(default_factory=dict)  # those that stay, by name
    outdated: list[Row] = field(default_factory=list)  # their files have another content now
    renamed: dict[str, str] = field(default_factory=dict)  # the new name, by the old


def resume(stored: list[Row], found: Found, is_unchanged: Callable[[Row, File], bool]) -> Resumed:
    """Sort the stored rows. `is_unchanged` judges those that do not record their content."""
    files = {name: file for name, file in found.items() if isinstance(file, File)}
    opened = {name.removesuffix(f"/{file.member}") for name, file in files.items() if file.member}
    rows = {row.file: _with_content(row, files, is_unchanged) for row in stored}
    own = {name: row for name, row in rows.items() if _holds(row, files.get(name))}
    newcomers = {file.sha256: name for name, file in files.items() if name not in own}
    last = {row.file: row for row in stored}  # files that were joined may name one twice
    resumed = Resumed(outdated=[row for row in stored if row != last[row.file]])
    for name, row in rows.items():
        places = (found.get(str(each)) for each in (name, *PurePosixPath(name).parents))
        is_hidden = any(isinstance(place, Unreadable) for place in places)
        if _is_unanswered(row) and (row.sha256 is None or name in own):
            continue  # it is asked again, or there is no longer a file to report on
        if name in opened and row.reply.error:
            continue  # the files in it take its place
        if name in own:
            resumed.rows[name] = replace(row, gone=False)
        elif is_hidden:  # nothing can be said of its file this time
            resumed.rows[name] = row
        elif row.sha256 and row.sha256 in newcomers:
            resumed.renamed[name] = newcomers[row.sha256]
        elif name in found:
            resumed.outdated.append(row)
        else:
            resumed.rows[name] = replace(row, gone=True)
    answers = {row.sha256: row for row in rows.values() if not _is_unanswered(row)}
    for name, file in files.items():
        if name not in resumed.rows and (known := answers.get(file.sha256)):
            resumed.rows[name] = replace(known, file=name, gone=False)
    return resumed


def is_moved(stored: list[Row], found: Found) -> bool:
    """Whether these files are those of the rows' folder. Two folders may share a few."""
    contents = {file.sha256 for file in found.values() if isinstance(file, File)}
    expected = [row.sha256 for row in stored if row.sha256 and not row.gone]
    return 2 * sum(sha256 in contents for sha256 in expected) > len(expected)


def _holds(row: Row, file: File | None) -> bool:
    return file is not None and row.sha256 == file.sha256


def _with_content(
    row: Row, files: Mapping[str, File], is_unchanged: Callable[[Row, File], bool]
) -> Row:
    file = files.get(row.file)
    if row.sha256 or row.gone or not file or _was_never_read(row) or not is_unchanged(row, file):
        return row
    return replace(row, sha256=file.sha256)


def _was_never_read(row: Row) -> bool:
    error = row.reply.error
    is_of_the_disk = error and error.code in ("invalid_request", "too_large")
    return bool(row.sha256 is None and error and is_of_the_disk and error.param == "file")


def _is_unanswered(row: Row) -> bool:
    return _was_never_read(row) or row.reply.is_worth_retrying
