"""The parts of the page that are HTML. Every word from a model, a file or a user is escaped."""

import io
import re
from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment
from PIL import Image

from ..contract.review import REVIEW_BELOW
from .form import in_the_pages_words
from .tables import Box, Section

# Gradio reads a component's HTML as a template, in which these characters start an expression.
_AS_ENTITIES = {ord(mark): f"&#{ord(mark)};" for mark in "${}`@\\"}
_MACROS = (
    Environment(autoescape=True)
    .from_string(Path(__file__).with_name("views.html").read_text("utf-8"))
    .module
)


def encodable(text: str) -> str:
    """The text without lone surrogates, which JSON can spell and Gradio cannot send."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _html(macro: str, *arguments: Any) -> str:
    return encodable(str(getattr(_MACROS, macro)(*arguments))).translate(_AS_ENTITIES)


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def status(text: str, tone: str = "plain") -> str:
    return _html("status", in_the_pages_words(text), tone)


def file_name(name: str) -> str:
    return _html("file_name", name)


def sheet(
    image: Image.Image, number: int, size: tuple[int, int], boxes: list[Box], chosen: Box | None
) -> str:
    """A page with its boxes over it, of which only the chosen one is named. `size` is as sent."""
    image.save(file := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    marks = []
    for box in boxes:
        left, top, right, bottom = (
            100 * s / whole for s, whole in zip(box.sides, [*size, *size], strict=True)
        )
        place = {"left": left, "top": top, "width": right - left, "height": bottom - top}
        marks.append((box.label, place, box is chosen))
    return _html("sheet", _data_url("image/jpeg", file.getvalue()), number, marks)


def downloads(files: dict[str, str]) -> str:
    """Links that hold their files, so that no result is written to the server's disk."""
    links = {
        name: _data_url("application/octet-stream", encodable(text).encode())
        for name, text in files.items()
    }
    return _html("downloads", links)


def details(sections: list[Section]) -> str:
    return _html("details", sections, REVIEW_BELOW) if sections else ""
