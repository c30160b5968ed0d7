"""`vlscore ask`."""

import json
import math
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from processing.errors import RequestError

from ..batch.runner import read_upload
from ..service.settings import Settings
from ..service.watchdog import running
from ..wire.json_text import decode_text
from ..wire.scoring import ScoringRequest
from ..wire.scoring_reply import scoring_reply

_COLOURS = ("red", "blue", "green", "darkorange", "purple", "teal")


def run(
    files: list[Path], fields: dict[str, Any], settings: Settings, draw: Path | None, as_json: bool
) -> None:
    if (schema := fields["schema"]) and not schema.lstrip().startswith("{"):
        if not os.path.isfile(schema):
            raise RequestError("invalid_schema", f"--schema is neither JSON nor a file: {schema}")
        fields["schema"] = decode_text(Path(schema).read_bytes())
    uploads = [read_upload(file, settings)._replace(param=file.name) for file in files]
    request = ScoringRequest.read(fields, settings).internal(uploads, settings)
    streams = not (as_json or fields["locate"])
    with running(settings) as service, service.admission.enter() as ticket:
        call = service.start(replace(request, deadline_ms=math.inf), ticket)
        for delta in call.deltas() if streams else ():
            print(delta.reasoning, end="", file=sys.stderr, flush=True)
            print(delta.content, end="", flush=True)
        reply = scoring_reply(call.outcome(), service.name, named=False)
        if draw:
            [picture], _ = service.reader().open_file(uploads[0], request.pages)
            image = picture.decode(picture.size)
    print("" if streams else json.dumps(reply if as_json else reply["objects"], ensure_ascii=False))
    if not as_json:
        _print_asides(reply)
    if draw:
        _draw(image, reply["objects"], draw)


def _print_asides(reply: dict[str, Any]) -> None:
    """On standard error, so that standard output holds only the answer."""
    scores = reply.get("probabilities") or reply.get("confidence") or {}
    lines = [f"{score:6.1%}  {name}" for name, score in scores.items()]
    if "label_mass" in reply:
        lines.append(f"The model gave the labels {reply['label_mass']:.1%} of its probability.")
    lines += [f"warning: {warning['message']}" for warning in reply["warnings"]]
    if reply["finish_reason"] != "stop":
        lines.append(f"warning: The answer was cut short ({reply['finish_reason']}).")
    for line in lines:
        print(line, file=sys.stderr)


def _draw(image: Image.Image, objects: Any, out: Path) -> None:
    pen, thickness = ImageDraw.Draw(image), max(2, min(image.size) // 200)
    font = ImageFont.load_default(7 * thickness)
    labels = list(dict.fromkeys(item["label"] for item in objects))
    for item in objects:
        colour, (left, top, _, _) = (
            _COLOURS[labels.index(item["label"]) % len(_COLOURS)],
            item["box"],
        )
        pen.rectangle(item["box"], outline=colour, width=thickness)
        corner = left + 2 * thickness, top + thickness
        pen.text(corner, item["label"], colour, font, stroke_width=1, stroke_fill="white")
    image.save(out, None if out.suffix else "PNG")
