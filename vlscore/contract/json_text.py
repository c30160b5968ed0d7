"""Parsing a caller's JSON, within limits that hold before the memory is spent."""

import json
import re
from typing import Any, NoReturn

from processing.errors import RequestError, quoted

_MOST_VALUES = 200_000  # each costs a hundred bytes as a Python object, and one as text
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def parse_json(text: str, max_depth: int, param: str | None = None) -> Any:
    """The value of `text`, or a RequestError that names the mistake. `param` is its field."""
    what = f"`{param}`" if param else "The body"
    if _holds_too_many(text) and _holds_too_many(_STRING.sub("", text, 2 * _MOST_VALUES)):
        raise RequestError("too_large", f"{what} holds over {_MOST_VALUES:,} JSON values.", param)
    too_deep = RequestError("too_large", f"{what} is nested over {max_depth} deep.", param)
    try:
        # Not strict, since shells leave the line breaks of wrapped base64 inside strings.
        value = json.loads(text, strict=False, object_pairs_hook=_object, parse_constant=_refuse)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        message = (
            f"{what} is not valid JSON at line {error.lineno}, column {error.colno}. {_hint(error)}"
        )
        raise RequestError("invalid_json", message, param) from None
    except ValueError:
        message = f"{what} holds NaN, Infinity or a number too long to read."
        raise RequestError("invalid_json", message, param) from None
    if _is_deeper(value, max_depth):
        raise too_deep
    return value


def _is_deeper(node: Any, depth: int) -> bool:
    if not isinstance(node, dict | list):
        return False
    children = node.values() if isinstance(node, dict) else node
    return not depth or any(_is_deeper(child, depth - 1) for child in children)


def _holds_too_many(text: str) -> bool:
    return sum(map(text.count, ",[{")) > _MOST_VALUES


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            message = f"The key {quoted(key)} is given twice. For several files, use `images`."
            raise RequestError("invalid_request", message)
    return fields


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def _hint(error: json.JSONDecodeError) -> str:
    found, before = error.doc[error.pos : error.pos + 1], error.doc[: error.pos][-80:].rstrip()
    if not found or error.msg.startswith("Unterminated"):
        return "It ends too soon: send the whole of it."
    if found in "'\u201c\u201d":
        return "Use straight double quotation marks."
    if found in "]}," and (before.endswith(",") or "trailing" in error.msg):
        return "Remove the comma before the closing bracket."
    if found == "`":
        return "Remove the Markdown fence around it."
    if found in "/#":
        return "JSON has no comments."
    return "Check the quotation marks, backslashes and commas there."
