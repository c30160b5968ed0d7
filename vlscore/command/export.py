"""`vlscore export`. It imports no model code."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from ..contract.review import REVIEW_BELOW


def export(
    results: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="What `vlscore batch` wrote.")
    ],
    out: Annotated[Path, Argument(dir_okay=False, help="A .xlsx or a .csv file.")],
    review_below: Annotated[
        float, Option(min=0, max=1, help="Mark the values whose confidence is lower.")
    ] = REVIEW_BELOW,
) -> None:
    """Turn a batch's results into a spreadsheet, with the doubtful values marked."""
    from ..batch.results import read_results
    from ..export.sheets import sheets_of
    from ..export.workbook import as_csv, as_xlsx

    if (kind := out.suffix.lower()) not in (".xlsx", ".csv"):
        raise BadParameter(f"{out} should end in .xlsx or .csv")
    if out.exists() and out.samefile(results):
        raise BadParameter(f"{out} would overwrite the results")
    rows = read_results(results)
    files, *_ = sheets = sheets_of(rows, review_below, kind == ".xlsx")
    content = as_xlsx(sheets) if kind == ".xlsx" else as_csv(files)
    save_output(out, content, (row.origin for row in rows))
    doubtful = sum(row[-1].is_doubtful for row in files.rows)
    print(f"{out} has {len(files.rows)} rows, of which {doubtful} need review.")


def save_output(path: Path, content: bytes, inputs: Iterable[str]) -> None:
    """Write a workbook or a report, and say so if the file that had its name was kept."""
    from ..batch.outputs import save

    if kept := save(path, content, inputs):
        cause = "was edited, or was not made from these inputs"
        print(f"warning: The earlier {path} {cause}. It is kept as {kept}.", file=sys.stderr)
