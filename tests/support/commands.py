"""Running the `vlscore` command, and documents to run it on."""

import io
import json
import sys

import pypdfium2 as pdfium
from typer.testing import CliRunner

from vlscore.command.main import app

from .pdfs import one_page, printed

# The command, which exits with 99 if it has imported torch by its end.
WITHOUT_TORCH = [
    sys.executable,
    "-c",
    "import atexit, os, sys; atexit.register(lambda: 'torch' in sys.modules and os._exit(99));"
    "from vlscore.command.main import main; main()",
]


def invoke(*words):
    return CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)


def rows_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def merge(pdfs):
    whole, file = pdfium.PdfDocument.new(), io.BytesIO()
    for pdf in pdfs:
        whole.import_pages(pdfium.PdfDocument(pdf))
    whole.save(file)
    return file.getvalue()


def document(pages, title="the report"):
    """A PDF whose text is sound, and says which page it is on."""
    sentence = "This is page {} of {}, and it is set in plain type."
    return merge(
        one_page(printed(sentence.format(number, title), bottom=100, size=9))
        for number in range(1, pages + 1)
    )
