"""How models write their reasoning and their tool calls."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class Markers(NamedTuple):
    open: str
    close: str
    label: str = ""  # text that follows the opener and is no part of the content


THINK = Markers("<think>", "</think>")


class ToolFormat:
    """A JSON object with `name` and `arguments`, between tags."""

    markers = Markers("<tool_call>", "</tool_call>")
    other_tokens: tuple[str, ...] = ()  # control tokens that `parse` must see
    writes_json = True

    def parse(self, text: str, schemas: Mapping[str, Any]) -> tuple[str, Any]:
        """A call's name and arguments, from what stands between the markers, or ValueError."""
        if not text.lstrip().startswith("{"):
            return self.parse_own(text, schemas)
        call = json.loads(text, strict=False)
        return str(call.get("name")), call.get("arguments", {})

    def parse_own(self, text: str, schemas: Mapping[str, Any]) -> tuple[str, Any]:
        raise ValueError("not a JSON object")


class TaggedTools(ToolFormat):
    """<function=name><parameter=key>value</parameter></function>, with strings left bare."""

    writes_json = False

    def parse_own(self, text: str, schemas: Mapping[str, Any]) -> tuple[str, Any]:
        if not (function := re.search(r"<function=([^>]+)>", text)):
            raise ValueError("no function")
        declared = schemas.get(function[1], {}).get("properties", {})
        arguments = {}
        for key, value in re.findall(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", text, re.S):
            arguments[key] = _typed(value, declared.get(key))
        return function[1], arguments


def _typed(text: str, schema: Any) -> Any:
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    kinds = str([option.get("type") for option in options if isinstance(option, dict)])
    if "'string'" in kinds and not ("'null'" in kinds and text in ("None", "null")):
        return text
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


class BracedTools(ToolFormat):
    """call:name{key:value}, with bare keys and a token for a quotation mark."""

    markers = Markers("<|tool_call>", "<tool_call|>")
    writes_json = False
    quote = '<|"|>'
    other_tokens = (quote,)

    def parse_own(self, text: str, schemas: Mapping[str, Any]) -> tuple[str, Any]:
        if not (call := re.fullmatch(r"\s*call:([^{]+)(\{.*\})\s*", text, re.S)):
            raise ValueError("no call")
        pieces = [
            json.dumps(piece) if inside % 2 else re.sub(r"([^\s{},:\[\]]+)\s*:", r'"\1":', piece)
            for inside, piece in enumerate(call[2].split(self.quote))
        ]
        return call[1], json.loads("".join(pieces))
