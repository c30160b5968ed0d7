"""The tools that a question offers: how they are shown, constrained and read back."""

import json

from processing.errors import Notice

from ..request import ToolCall, Tools
from ..schemas import Schema, check_size
from .base import Context


class Toolbox:
    def __init__(self, tools: Tools | None, context: Context, notices: list[Notice]) -> None:
        self._tools = tools = tools if tools and tools.choice != "none" else Tools(())
        self._text_processor, self._notices = context.text_processor, notices
        self._format = context.text_processor.plugin.tools
        check_size(tools.offered, "tools", context.settings.max_schema_kb)
        self._schemas = {
            tool.name: Schema(tool.parameters, f"tools[{number}]", context.settings.max_schema_kb)
            for number, tool in enumerate(tools.offered)
            if tools.only in (None, tool.name)
        }
        self.markers = self._format.markers if tools.offered else None
        self.described = [
            {
                "type": "function",
                "function": {"name": name, "description": text, "parameters": schema},
            }
            for name, text, schema, _ in tools.offered
        ]

    def rules(self, content: str | None) -> str | None:
        """Lark that defines `answer`, given the rule that content obeys. None leaves it free."""
        tools = self._tools
        if not tools.offered:
            return content and f"answer: {content}"
        # A model that writes calls its own way does that best, so long as nothing is promised.
        promised = content or tools.choice == "required" or any(t.strict for t in tools.offered)
        if not (promised or self._format.writes_json):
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
        heads = [
            json.dumps(f'{{"name": {json.dumps(name)}, "arguments": ') for name in self._schemas
        ]
        choices = " | ".join(f"{head} arguments_{number}" for number, head in enumerate(heads))
        arguments = [
            f"arguments_{number}: {schema.lark(spaced=True)}"
            for number, schema in enumerate(self._schemas.values())
        ]
        call = rf'call: {opener} "\n" ({choices}) "}}\n" {closer}'
        return "\n".join([f"answer: {answer}", call, *arguments])

    def parse(self, text: str) -> ToolCall | None:
        try:
            name, arguments = self._format.parse(
                text, {t.name: t.parameters for t in self._tools.offered}
            )
            written = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
            fault = self._schemas[name].read(written)[1]
        except (ValueError, KeyError, RecursionError):
            fault = "is not a call of an offered tool"
        if fault:
            self._notices.append(Notice("invalid_tool_call", f"A dropped tool call {fault}."))
            return None
        return ToolCall(name, written)

    def is_full(self, calls: list[ToolCall]) -> bool:
        return bool(calls) and not self._tools.parallel
