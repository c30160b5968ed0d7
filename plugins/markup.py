"""How models write their reasoning and their tool calls."""

import json
import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

# As chat templates take it: `role`, `content` as a list of text, image and video parts, and perhaps
# `reasoning_content`, `tool_calls` or `tool_call_id`.
Message = dict[str, Any]


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Markers(NamedTuple):
    """The strings that open and close a model's reasoning or a tool call."""

    open: str
    close: str
    label: str = ""  # text that follows the opener and is no part of the content


THINK = Markers("<think>", "</think>")
_BARE_KEY = re.compile(r"(?<=[{,])([^{},]+)(?=:)")  # to the last colon: it may hold one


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

    def readings(self, argument: Any) -> list[Any]:
        """All that a parsed argument may stand for, where the markup does not show its type."""
        return [argument]

    def as_text(self, messages: list[Message], tools: list[Any]) -> list[Message]:
        """Tools, calls and results in plain messages, for a template that would drop them."""
        opener, closer, _ = self.markers
        plain = []
        if tools:
            listed = "\n".join(_json(tool["function"]) for tool in tools)
            how = f'{opener}{{"name": "...", "arguments": {{...}}}}{closer}'
            offer = f"You can call these functions:\n{listed}\nTo call one, answer with {how}"
            plain.append({"role": "system", "content": [text_part(offer)]})
        for message in messages:
            role, content = message["role"], list(message["content"])
            if role == "tool":
                role, content = "user", [text_part("The function returned: "), *content]
            for call in message.get("tool_calls", ()):
                content.append(text_part(opener + _json(call["function"]) + closer))
            plain.append({"role": role, "content": content or [text_part("")]})
        return plain


class HermesTools(ToolFormat):
    """Tools in the wording that Qwen2.5 was trained on and Qwen2.5-VL's template leaves out."""

    def as_text(self, messages: list[Message], tools: list[Any]) -> list[Message]:
        plain: list[Message] = []
        for role, group in groupby(messages, lambda message: message["role"]):
            run = list(group)
            plain += [self._results(run)] if role == "tool" else map(self._with_calls, run)
        if not tools:
            return plain
        offer = (
            "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
            "You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n"
            + "\n".join(map(_json, tools))
            + "\n</tools>\n\nFor each function call, return a json object with function name and "
            "arguments within <tool_call></tool_call> XML tags:\n<tool_call>\n"
            '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>'
        )
        if all(message["role"] != "system" for message in messages):
            offer = f"You are a helpful assistant.\n\n{offer}"
        return [*plain, {"role": "system", "content": [text_part(offer)]}]

    def _with_calls(self, message: Message) -> Message:
        content = list(message["content"])
        for call in message.get("tool_calls", ()):
            gap = "\n" if any(part.get("text") for part in content) else ""
            content.append(text_part(f"{gap}<tool_call>\n{_json(call['function'])}\n</tool_call>"))
        return {"role": message["role"], "content": content}

    def _results(self, messages: list[Message]) -> Message:
        content: list[Any] = []
        for message in messages:
            opener = text_part("\n<tool_response>\n" if content else "<tool_response>\n")
            content += [opener, *message["content"], text_part("\n</tool_response>")]
        return {"role": "user", "content": content}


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

    def readings(self, argument: Any) -> list[Any]:
        return [argument, _typed(argument, None)] if isinstance(argument, str) else [argument]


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
            _json(piece) if inside % 2 else _BARE_KEY.sub(lambda key: _json(key[0].strip()), piece)
            for inside, piece in enumerate(call[2].split(self.quote))
        ]
        return call[1], json.loads("".join(pieces))
