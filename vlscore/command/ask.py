"""`vlscore ask`."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from PIL import Image

from processing.errors import RequestError

from ..batch.runner import read_upload
from ..client.base import Client
from ..client.documents import is_by_page, page_by_page
from ..client.replies import Reply, merged, remarks
from ..client.viewer import Viewer, boxes_in
from ..contract.request import Delta, Upload
from ..wire.json_text import decode_text
from ..wire.scoring import ScoringRequest

_LEGIBLE_SIDE = 1700  # pixels, for a page with its sources
_MOST_PAGES_DRAWN = 32  # a JPEG's sides end at 65,500


def run(
    files: list[Path], fields: dict[str, Any], client: Client, draw: Path | None, as_json: bool
) -> None:
    settings = client.settings
    if (schema := fields["schema"]) and not schema.lstrip().startswith("{"):
        if not os.path.isfile(schema):
            raise RequestError("invalid_schema", f"--schema is neither JSON nor a file: {schema}")
        fields["schema"] = decode_text(Path(schema).read_bytes())
    uploads = [read_upload(file, settings)._replace(param=file.name) for file in files]
    request = ScoringRequest.read(fields, settings)
    request.internal(uploads, settings)  # refuse a bad request before a model is loaded
    if is_by_page(request):
        reply = _by_page(client, request, uploads, quiet=as_json)
    else:
        with client:
            reply = client.answer(request, uploads) if as_json else _live(client, request, uploads)
    if as_json:
        print(json.dumps(reply, ensure_ascii=False))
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
    with Viewer(client.settings) as viewer:
        numbers = viewer.page_numbers(uploads, request.pages)
    with client:
        began, parts = time.monotonic(), []
        for part in page_by_page(client, request, uploads, numbers):
            parts.append(part)
            for page in () if quiet else part["pages"]:
                print(f"{uploads[page['file']].param}, page {page['page']}:", file=sys.stderr)
                print(_text(page), end="\n\n" if request.convert else "\n", flush=True)
                _print_asides(page)
    return merged(parts, time.monotonic() - began)


def _text(answer: Reply) -> str:
    if "objects" in answer:
        return json.dumps(answer["objects"], ensure_ascii=False)
    return str(answer.get("result", ""))


def _print_asides(answer: Reply) -> None:
    """On standard error, so that standard output holds only the answer."""
    scores = answer.get("probabilities") or answer.get("confidence") or {}
    lines = [f"{score:6.1%}  {name}" for name, score in scores.items()]
    if "label_mass" in answer:
        lines.append(f"The model gave the labels {answer['label_mass']:.1%} of its probability.")
    lines += [f"{'error' if 'error' in answer else 'warning'}: {line}" for line in remarks(answer)]
    for line in lines:
        print(line, file=sys.stderr)


def _draw(
    client: Client, request: ScoringRequest, uploads: list[Upload], reply: Reply, out: Path
) -> None:
    """The pages that have boxes, one under another."""
    side, boxes = None if request.locate else _LEGIBLE_SIDE, boxes_in(reply)
    if not boxes and not request.locate:
        print("warning: No value was found in a PDF's own text, so none is drawn.", file=sys.stderr)
    if len(boxes) > _MOST_PAGES_DRAWN:
        print(f"warning: Only {_MOST_PAGES_DRAWN} pages are drawn. Use --pages.", file=sys.stderr)
    if not (boxes := boxes or {(row["file"], row["page"]): [] for row in reply["images"][:1]}):
        raise RequestError("invalid_request", "--draw needs a picture or a PDF.")
    with Viewer(client.settings) as viewer:
        drawn = list(boxes.items())[:_MOST_PAGES_DRAWN]
        pages = [viewer.page(uploads[file], page, own, side) for (file, page), own in drawn]
    size = max(page.width for page in pages), sum(page.height for page in pages)
    sheet, top = Image.new("RGB", size, "white"), 0
    for page in pages:
        sheet.paste(page, (0, top))
        top += page.height
    sheet.save(out, None if out.suffix else "PNG")
