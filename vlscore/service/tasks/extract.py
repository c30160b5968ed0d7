"""`schema`: data that is valid under a JSON Schema, with a confidence for each leaf."""

import json

from processing.errors import Notice, RequestError

from ..confidence import confidence
from ..request import Extract, Question
from ..schema_dialects import is_example
from ..schemas import Schema
from .base import Context, instructed
from .generate import Generation, may_break_lines, refusal

_EXAMPLE = (
    "looks like an example of the answer, and constrains nothing. Write it as a JSON Schema: "
    '{"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}'
)


class Extraction(Generation):
    def __init__(self, question: Question, task: Extract, context: Context) -> None:
        self._schema = schema = Schema(task.schema, task.param, context.settings.max_schema_kb)
        if is_example(schema.given):
            raise schema.invalid(_EXAMPLE)
        messages = question.messages
        if task.show_schema:
            shown = json.dumps(schema.given, ensure_ascii=False)
            messages = instructed(messages, f"Answer in JSON that fits this schema: {shown}")
        rule = schema.lark(spaced=not may_break_lines(question))
        super().__init__(question, context, messages, rule, needs_logprobs=True)

    def uncompilable(self, cause: str) -> RequestError:
        return refusal(cause, self._schema.param)

    def conclude(self) -> None:
        answer = self.answer
        if answer.calls:
            return
        data, fault = None, f"was cut short ({answer.finish_reason})"
        if answer.finish_reason == "stop" and self.parser.channel != "stopped":
            data, fault = self._schema.read(answer.text)  # type: ignore[assignment]
        scores = {} if fault else confidence(answer.logprobs)
        answer.fields = {
            "data": data,
            "confidence": scores,
            "min_confidence": min(scores.values(), default=None),
        }
        if fault:
            answer.notices.append(Notice("no_data", f"There is no `data`: the answer {fault}."))
