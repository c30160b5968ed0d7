"""`vlscore export`. It imports no model code."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def export(
    results: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="What `vlscore batch` wrote.")
    ],
    out: Annotated[Path, Argument(dir_okay=False, help="A .xlsx or a .csv file.")],
    review_below: Annotated[
        float, Option(min=0, max=1, help="Mark the values whose confidence is lower.")
    ] = 0.9,
) -> None:
    """Turn a batch's results into a spreadsheet, with the doubtful values marked."""
    from ..batch.results import read_results
    from ..export.sheets import sheets_of
    from ..export.workbook import as_csv, as_xlsx

    if (kind := out.suffix.lower()) not in (".xlsx", ".csv"):
        raise BadParameter(f"{out} should end in .xlsx or .csv")
    if out.exists() and out.samefile(results):
        raise BadParameter(f"{out} would overwrite the results")
    files, *_ = sheets = sheets_of(read_results(results), review_below, kind == ".xlsx")
    content = as_xlsx(sheets) if kind == ".xlsx" else as_csv(files)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(content)
    doubtful = sum(row[-1].is_doubtful for row in files.rows)
    print(f"{out} has {len(files.rows)} rows, of which {doubtful} need review.")
