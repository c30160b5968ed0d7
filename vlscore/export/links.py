"""Links from a workbook to the files that its rows were read from."""

import os
from pathlib import Path
from urllib.parse import quote

from ..batch.files import locate
from ..batch.results import Row

# A click must never start a program, whatever an inbox holds.
_SAFE = ".pdf .png .jpg .jpeg .tif .tiff .webp .heic .avif .gif .bmp .xml .eml .zip".split()


def link_to(row: Row, results: Path, workbook: Path) -> str | None:
    """The relative URL of a row's file, or of its container, if that is there to be opened."""
    path, _ = locate(results, row)
    if row.gone or path.suffix.lower() not in _SAFE or not os.path.isfile(path):
        return None
    # Escaped, a name can be no scheme, drive, network share or anchor.
    return quote(os.fsencode(os.path.relpath(path, workbook.resolve().parent)))
