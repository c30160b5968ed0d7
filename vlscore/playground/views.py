"""The parts of the page that are HTML. Every word from a model, a file or a user is escaped."""

import io
import json
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment
from PIL import Image

from ..client.replies import Reply, answers_in, remarks

_DOUBTFUL = 0.9  # as `vlscore export` has it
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
    """Each field's confidence, the labels' probabilities or the boxes, and checks and warnings."""
    sections = [
        {
            "page": answer.get("page"),
            "table": _table(answer),
            "passed": [check["message"] for check in answer.get("checks", ()) if check["passed"]],
            "remarks": remarks(answer),
        }
        for answer in answers_in(reply)
    ]
    shown = [part for part in sections if part["table"] or part["passed"] or part["remarks"]]
    return _html("details", shown, _DOUBTFUL)


def _table(answer: Reply) -> tuple[tuple[str, ...], list[_Row]] | None:
    if probabilities := answer.get("probabilities"):
        rows = [_Row(label, share=share) for label, share in probabilities.items()]
        return ("Label", "", "Probability", ""), rows
    if objects := answer.get("objects"):
        rows = [_Row(found["label"], ", ".join(map(str, found["box"]))) for found in objects]
        return ("Found", "Left, top, right, bottom", "", ""), rows
    if answer.get("data") is None:
        return None
    scores, sources = answer.get("confidence") or {}, answer.get("sources") or {}
    rows = [
        _Row(pointer[1:], value, scores.get(pointer), sources.get(pointer, {}).get("page"))
        for pointer, value in _leaves(answer["data"])
    ]
    return ("Field", "Value", "Confidence", "Page" if sources else ""), rows


def _leaves(node: Any, pointer: str = "") -> Iterator[tuple[str, str]]:
    if not node or not isinstance(node, dict | list):
        yield pointer, node if isinstance(node, str) else "" if node is None else json.dumps(node)
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _leaves(child, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}")
