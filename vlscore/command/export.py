"""`vlscore export`. It imports no model code."""

import sys
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from ..contract.review import REVIEW_BELOW

Results = Annotated[Path, Argument(exists=True, dir_okay=False, help="What `vlscore batch` wrote.")]
ReviewBelow = Annotated[
    float, Option(min=0, max=1, help="Doubt the values whose confidence is lower.")
]


def checked_locale(name: str | None) -> str | None:
    from ..values.conventions import known_locale

    try:
        return name and str(known_locale(name))
    except ValueError:
        raise BadParameter(f"{name!r} is unknown. Give one such as en-GB or de-DE.") from None


def export(
    results: Results,
    out: Annotated[Path, Argument(dir_okay=False, help="A .xlsx or a .csv file.")],
    review_below: ReviewBelow = REVIEW_BELOW,
    lines: Annotated[
        bool, Option("--lines", help="A row for each line item, with its invoice's fields.")
    ] = False,
    approved: Annotated[
        bool, Option("--approved", help="Only what needs no review, or has been approved.")
    ] = False,
    locale: Annotated[
        str | None,
        Option(
            callback=checked_locale, help="A CSV's separator and decimal mark, such as de-DE's."
        ),
    ] = None,
) -> None:
    """Turn a batch's results into a spreadsheet, with the doubtful values marked."""
    from ..batch.results import read_results
    from ..export.links import link_to
    from ..export.sheets import Layout, sheets_of
    from ..export.workbook import as_csv, as_xlsx
    from ..review.corrections import read_corrections
    from ..review.records import records_of

    if (kind := out.suffix.lower()) not in (".xlsx", ".csv"):
        raise BadParameter(f"{out} should end in .xlsx or .csv")
    if out.exists() and out.samefile(results):
        raise BadParameter(f"{out} would overwrite the results")
    records = records_of(read_results(results), read_corrections(results))
    link = partial(link_to, results=results, workbook=out)
    files, *_ = sheets = sheets_of(
        records, Layout(review_below, kind == ".xlsx", lines, approved, link)
    )
    content = as_xlsx(sheets) if kind == ".xlsx" else as_csv(files, locale)
    left_out = {each for each in records if approved and not each.is_cleared(review_below)}
    inputs = (f"{each.row.origin} {each.pages} {lines}" for each in records if each not in left_out)
    save_output(out, content, inputs)
    doubtful = sum(row[-1].mark is not None for row in files.rows)
    print(f"{out} has {len(files.rows)} rows, of which {doubtful} need review.")
    if left_out:
        causes = Counter(
            "duplicates" if each.is_copy else each.verdict or "to review" for each in left_out
        )
        print(
            f"Left out: {', '.join(f'{count} {cause}' for cause, count in sorted(causes.items()))}."
        )


def save_output(path: Path, content: bytes, inputs: Iterable[str]) -> None:
    """Write a workbook or a report, and say so if the file that had its name was kept."""
    from ..batch.outputs import save

    if kept := save(path, content, inputs):
        cause = "was edited, or was not made from these inputs"
        print(f"warning: The earlier {path} {cause}. It is kept as {kept}.", file=sys.stderr)
