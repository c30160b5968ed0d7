"""`vlscore ask`."""

import io
import json
import os
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

from PIL import Image

from processing.encoding import decode_text
from processing.errors import RequestError
from processing.pages import Pages

from ..batch.driver import Document, Driver, is_by_page
from ..batch.files import read_upload
from ..batch.outputs import save, short_digest
from ..client.base import Client
from ..client.viewer import Viewer, boxes_in
from ..contract.field_types import holds_json
from ..contract.reply import PageReply, Reply, Timings
from ..contract.request import Delta, Upload
from ..contract.review import remarks
from ..wire.scoring import ScoringRequest
from ..wire.scoring_reply import paged_reply

_LEGIBLE_SIDE = 1700  # pixels, for a page with its sources
_MOST_PAGES_DRAWN = 32  # a JPEG's sides end at 65,500


def run(
    files: list[Path], fields: dict[str, Any], client: Client, draw: Path | None, as_json: bool
) -> None:
    settings = client.settings
    if (schema := fields["schema"]) and not holds_json(schema):
        if not os.path.isfile(schema):
            raise RequestError("invalid_schema", f"--schema is neither JSON nor a file: {schema}")
        try:
            fields["schema"] = decode_text(Path(schema).read_bytes())
        except UnicodeError:
            message = f"--schema is in neither UTF-8 nor UTF-16. Save it as UTF-8: {schema}"
            raise RequestError("invalid_schema", message) from None
    uploads = [read_upload(file, settings, file.name) for file in files]
    request = ScoringRequest.read(fields, settings)
    request.internal(uploads, settings)  # refuse a bad request before a model is loaded
    if is_by_page(request):
        reply = _by_page(client, request, uploads, quiet=as_json)
    else:
        with client:
            reply = client.answer(request, uploads) if as_json else _live(client, request, uploads)
    if as_json:
        print(json.dumps(reply.as_json(), ensure_ascii=False))
    if draw:
        _draw(client, request, uploads, reply, draw)


def _live(client: Client, request: ScoringRequest, uploads: list[Upload]) -> Reply:
    has_streamed = False
    for event in client.stream(request, uploads):
        if not isinstance(event, Delta):
            reply = event
        elif request.locate is None:
            print(event.reasoning, end="", file=sys.stderr, flush=True)
            print(event.content, end="", flush=True)
            has_streamed |= bool(event.content)
    print("" if has_streamed else _text(reply))
    _print_asides(reply)
    return reply


def _by_page(client: Client, request: ScoringRequest, uploads: list[Upload], quiet: bool) -> Reply:
    driver, documents = Driver(client, request), {}
    with Viewer(client.settings) as viewer:
        for file, chosen in Pages.parse(request.pages).by_file(len(uploads)).items():
            count = viewer.count_pages(upload := uploads[file])
            is_beside = count == 1 and len(uploads) > 1  # a lone page beside a document
            documents[file] = document = Document.of_upload(upload)
            driver.choose(
                document, [1] if is_beside else chosen.of(count, count, upload.param), count
            )
    due = deque((file, number) for file in documents for number in documents[file].numbers)
    with client:
        began, pages = time.monotonic(), list[PageReply]()
        for document, _ in driver.run(documents.values()):
            if document.refusal:
                raise document.refusal
            # Pages end in any order, and are printed in theirs.
            while due and (page := documents[due[0][0]].pages.get(due[0][1])):
                file, _ = due.popleft()
                pages.append(_of_file(page, file))
                if not quiet:
                    print(f"{uploads[file].param}, page {page.page}:", file=sys.stderr)
                    print(_text(page), end="\n\n" if request.convert else "\n", flush=True)
                    _print_asides(page)
    total = {"total_ms": round((time.monotonic() - began) * 1000)}
    timings = (pages[0].timings or Timings()).model_copy(update=total)
    return paged_reply(pages, request.convert, timings)


def _of_file(page: PageReply, file: int) -> PageReply:
    """Each file was sent alone, and so came back as the first."""
    page.file = file
    for answer in page, *page.answers.values():
        for image in answer.images:
            image.file = file
        for source in answer.sources.values():
            source.file = file
    return page


def _text(answer: Reply) -> str:
    if answer.objects is not None:
        return json.dumps([found.as_json() for found in answer.objects], ensure_ascii=False)
    return answer.result or ""


def _print_asides(answer: Reply) -> None:
    """Scores and warnings, on standard error, so that standard output holds only the answer."""
    scores = answer.probabilities or answer.confidence
    lines = [f"{score:6.1%}  {name}" for name, score in scores.items()]
    if answer.label_mass is not None:
        lines.append(f"The model gave the labels {answer.label_mass:.1%} of its probability.")
    lines += [f"{'error' if answer.error else 'warning'}: {line}" for line in remarks(answer)]
    for line in lines:
        print(line, file=sys.stderr)


def _draw(
    client: Client, request: ScoringRequest, uploads: list[Upload], reply: Reply, out: Path
) -> None:
    """The pages that have boxes, one under another."""
    side, boxes = None if request.locate else _LEGIBLE_SIDE, boxes_in(reply)
    if not boxes and not request.locate:
        print("warning: No value was found on a page, so none is drawn.", file=sys.stderr)
    if len(boxes) > _MOST_PAGES_DRAWN:
        print(f"warning: Only {_MOST_PAGES_DRAWN} pages are drawn. Use --pages.", file=sys.stderr)
    if not (boxes := boxes or {(row.file, row.page): [] for row in reply.images[:1]}):
        raise RequestError("invalid_request", "--draw needs a picture or a PDF.")
    with Viewer(client.settings) as viewer:
        drawn = list(boxes.items())[:_MOST_PAGES_DRAWN]
        pages = [viewer.page(uploads[file], page, own, side) for (file, page), own in drawn]
    size = max(page.width for page in pages), sum(page.height for page in pages)
    sheet, top = Image.new("RGB", size, "white"), 0
    for page in pages:
        sheet.paste(page, (0, top))
        top += page.height
    sheet.save(
        drawing := io.BytesIO(), Image.registered_extensions().get(out.suffix.lower(), "PNG")
    )
    inputs = (short_digest(upload.data) for upload in uploads)
    if kept := save(out, drawing.getvalue(), inputs):
        print(f"warning: The {out} that was there is kept as {kept}.", file=sys.stderr)
