"""The tools that a question offers: how they are shown, constrained and read back."""

import json
from functools import cached_property
from typing import Any

from processing.errors import Notice

from ..contract.request import Tool, ToolCall, Tools
from ..schema.call_grammars import grammar_for
from ..schema.dialects import COMBINED, TYPES
from ..schema.schema import Schema, check_size
from .base import Context


def _described(tool: Tool) -> dict[str, Any]:
    description = {"description": tool.description} if tool.description else {}
    function = {"name": tool.name, **description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _as_object(tool: Tool) -> dict[str, Any]:
    """A tool's parameters as an object's schema. One that declares none takes none."""
    declares = tool.parameters.keys() & {"$ref", *COMBINED}
    return tool.parameters if declares else {"properties": {}} | tool.parameters


class Toolbox:
    """A question's tools: their text for the prompt, their grammar, and their calls' parser."""

    def __init__(self, tools: Tools | None, context: Context, notices: list[Notice]) -> None:
        self._tools = tools = tools if tools and tools.choice != "none" else Tools(())
        self._text_processor, self._notices = context.text_processor, notices
        self._format = context.text_processor.plugin.tools
        check_size(tools.offered, "tools", context.settings.max_schema_kb)
        # Those that may not be called stay in the prompt, so that its prefix stays in the cache.
        self._schemas = {
            tool.name: Schema(_as_object(tool), f"tools[{number}]", context.settings.max_schema_kb)
            for number, tool in enumerate(tools.offered)
            if tools.only in (None, tool.name)
            and (tools.allowed is None or tool.name in tools.allowed)
        }
        self.markers = self._format.markers if tools.offered else None
        self.described = [*map(_described, tools.offered)]

    def rules(self, content: str | None) -> str | None:
        """Lark that defines `answer`, given the rule that content obeys. None leaves it free."""
        tools = self._tools
        if not self._schemas:
            return content and f"answer: {content}"
        # A model that writes calls its own way does that best, so long as nothing is promised.
        promised = content or tools.choice == "required" or any(t.strict for t in tools.offered)
        if not (promised or tools.allowed or self._format.writes_json):
            return None
        opener, closer = map(self._text_processor.lark_of, self._format.markers[:2])
        calls = r'call ("\n"? call)*' if tools.parallel and not tools.only else "call"
        if tools.choice == "required":
            answer = calls
        elif content:
            answer = f"content | {calls}\ncontent: {content}"
        elif opener.startswith("<"):
            answer = f"ANYTHING? ({calls})?"
        else:  # the opener is plain text, which free text must not run over
            answer = rf"/\s?[^\s<](?s:.*)/ | {calls}"
        grammar = grammar_for(self._format, self._text_processor.lark_of)
        choices = " | ".join(grammar.call(name, schema) for name, schema in self._schemas.items())
        # A model with no token for the opener begins it as it would any word.
        space = "" if opener.startswith("<") else '" "?'
        return f"answer: {answer}\ncall: {space} {opener} ({choices}) {closer}\n{grammar}"

    def parse(self, text: str) -> ToolCall | None:
        try:
            name, arguments = self._format.parse(text, self._parameter_types)
            arguments = self._typed(arguments, self._schemas[name])
            written = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
            fault = self._schemas[name].read(written)[1]
        except (ValueError, KeyError, RecursionError):
            fault = "is not a call of an offered tool"
        if fault:
            self._notices.append(Notice("invalid_tool_call", f"A dropped tool call {fault}."))
            return None
        return ToolCall(name, written)

    @cached_property
    def _parameter_types(self) -> dict[str, Any]:
        """Each tool's schema, with every parameter's types spelt out."""
        typed = {}
        for name, schema in self._schemas.items():
            properties = {}
            for key, part in schema.properties().items():
                part, types = schema.resolved(part), schema.types(part)
                own = {"type": types.pop() if len(types) == 1 else sorted(types)}
                properties[key] = part | own if isinstance(part, dict) and types != TYPES else part
            typed[name] = schema.root | {"properties": properties}
        return typed

    def _typed(self, arguments: Any, schema: Schema) -> Any:
        """The arguments in the schema's types, since 2024 could be a number or text."""
        if not isinstance(arguments, dict):
            return arguments
        typed = {}
        for key, argument in arguments.items():
            part = schema.child(schema.root, key)
            fitting = (v for v in self._format.readings(argument) if not schema.fault(v, part))
            typed[key] = next(fitting, argument)
        return typed

    def is_full(self, calls: list[ToolCall]) -> bool:
        return bool(calls) and not self._tools.parallel
