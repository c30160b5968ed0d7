"""The parts of the page that are HTML. Every word from a model, a file or a user is escaped."""

import io
import json
from base64 import b64encode
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment
from PIL import Image

from ..contract.pointers import leaves, pointer
from ..contract.reply import PageReply, Reply
from ..contract.review import REVIEW_BELOW, remarks

# Gradio reads a component's HTML as a template, in which these characters start an expression.
_AS_ENTITIES = {ord(mark): f"&#{ord(mark)};" for mark in "${}`@\\"}
_MACROS = (
    Environment(autoescape=True)
    .from_string(Path(__file__).with_name("views.html").read_text("utf-8"))
    .module
)


class _Row(NamedTuple):
    name: str
    value: str = ""
    share: float | None = None
    page: int | None = None  # on which the value is printed


def _html(macro: str, *arguments: Any) -> str:
    return str(getattr(_MACROS, macro)(*arguments)).translate(_AS_ENTITIES)


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def status(text: str, is_error: bool = False) -> str:
    return _html("status", text, is_error)


def picture(image: Image.Image, description: str) -> str:
    image.save(file := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return _html("picture", _data_url("image/jpeg", file.getvalue()), description)


def downloads(files: dict[str, str]) -> str:
    """Links that hold their files, so that no result is written to the server's disk."""
    links = {
        name: _data_url("application/octet-stream", text.encode(errors="replace"))
        for name, text in files.items()
    }
    return _html("downloads", links)


def details(reply: Reply) -> str:
    """A table of each answer's fields, labels or boxes, and its checks and warnings."""
    sections = [
        {
            "page": answer.page if isinstance(answer, PageReply) else None,
            "table": _table(answer),
            "passed": [check.message for check in answer.checks if check.passed],
            "remarks": remarks(answer),
        }
        for answer in reply.each_answer()
    ]
    shown = [part for part in sections if part["table"] or part["passed"] or part["remarks"]]
    return _html("details", shown, REVIEW_BELOW)


def _table(answer: Reply) -> tuple[tuple[str, ...], list[_Row]] | None:
    if answer.probabilities:
        rows = [_Row(label, share=share) for label, share in answer.probabilities.items()]
        return ("Label", "", "Probability", ""), rows
    if answer.objects:
        rows = [_Row(found.label, ", ".join(map(str, found.box))) for found in answer.objects]
        return ("Found", "Left, top, right, bottom", "", ""), rows
    if answer.data is None:
        return None
    rows = []
    for path, value in leaves(answer.data):
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
        source = answer.sources.get(place := pointer(path))
        rows.append(
            _Row(place[1:], text, answer.confidence.get(place), source.page if source else None)
        )
    return ("Field", "Value", "Confidence", "Page" if answer.sources else ""), rows
